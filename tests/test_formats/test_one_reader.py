"""Only the readers of old formats tell one release's store paths from another's."""

import re
from pathlib import Path

import store

READERS = {
    "objects/old_formats/read_old_store_paths.py",
    # It reads the manifests of each release.
    "objects/manifest.py",
    # It gives the name that a commit's archive had in the caches of each release.
    "base/cache_directory_layout.py",
}


def test_no_other_code_compares_the_build_rules_with_a_number():
    top = Path(store.__file__).parent
    compared = re.compile(r"\brules *(==|!=|<=?|>=?) *[0-9]")
    found = {str(f.relative_to(top)) for f in top.rglob("*.py") if compared.search(f.read_text())}
    assert found == READERS
