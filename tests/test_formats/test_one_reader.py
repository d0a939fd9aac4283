"""Only the readers of old formats tell one release's store paths from another's."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

import store
from derivations.catalogue import Catalogue
from derivations.derivation import Derivation
from derivations.recipes.platforms import DEFAULT_PLATFORM, RULES
from derivations.recipes.recipe import Toolchain
from store.objects.manifest import Provenance, decode_manifest, describe, encode_manifest

READERS = {
    "objects/manifest.py",
    "objects/old_formats/paths.py",
    # It gives the name that a commit's archive had in the caches of each release.
    "base/local_cache.py",
}


def test_no_other_code_compares_the_build_rules_with_a_number():
    top = Path(store.__file__).parent
    compared = re.compile(r"\brules *(==|!=|<=?|>=?) *[0-9]")
    found = {str(f.relative_to(top)) for f in top.rglob("*.py") if compared.search(f.read_text())}
    assert found == READERS


@pytest.mark.parametrize(("rules", "keys"), [(2, ("cuda", True)), (RULES, (None, False))])
def test_an_old_cuda_compiler_gets_the_keys_that_its_name_stood_for(rules, keys):
    platform = replace(Catalogue().platform(DEFAULT_PLATFORM), rules=rules)
    derivation = Derivation("kit", "1", "external", platform, toolchain=Toolchain(("bin/nvcc",)))
    stored = encode_manifest(describe(derivation, {}, Provenance("built")))
    toolchain = decode_manifest(stored, "manifest").derivation.toolchain
    assert (toolchain.language, toolchain.reads_jobs) == keys
