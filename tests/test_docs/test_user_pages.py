"""Pages for users say nothing of our own tests, and never install `store` by its name."""

import re

import pytest

from tests.support.driver import REPOSITORY
from tests.test_docs.pages import PAGES

# A user's own project may use pytest, so only what runs our tests and benchmarks counts.
OUR_TESTING = re.compile(
    r"\bpytest\s[^`]*?(?:\btests/test_|-m\s+'?(?:large|hours)|-n\s*\d)"
    r"|-m\s+(?:benchmarks|tests)\.|\.ci/(?:run|system-packages|dependency-range)|\b[Gg]ate\b"
)
# On PyPI and conda-forge, the name is not ours.
INSTALL_BY_NAME = re.compile(
    r"\b(?:pip[3x]?|uv(?:\s+tool)?|conda|(?:micro)?mamba|pixi(?:\s+global)?|poetry)\s+(?:install|add)"
    r"(?:[ \t]+[^\s`&;|#]+)*?[ \t]+['\"]?store(?![\w/-]|\.\w)"
    r"|\b(?:uvx|pipx\s+run)\s+store\b|\bstore\[\w"
)


def found(pattern, page):
    return pattern.findall((REPOSITORY / page).read_text(encoding="utf-8"))


# The README is also where a newcomer learns how to run the tests.
@pytest.mark.parametrize("page", [page for page in PAGES if page != "README.md"])
def test_how_we_test_is_left_to_contributing(page):
    assert found(OUR_TESTING, page) == [], "move it to CONTRIBUTING.md"


@pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md"])
def test_store_is_never_installed_by_name(page):
    assert found(INSTALL_BY_NAME, page) == [], "install it from a clone: pip install '.[EXTRA]'"


@pytest.mark.parametrize(
    ("pattern", "text", "is_found"),
    [
        (OUR_TESTING, "`pytest -s -m large\ntests/test_cache/test_torch.py`", True),
        (OUR_TESTING, "pytest -m 'large or hours'", True),
        (OUR_TESTING, "The gate uses an imitation", True),
        (OUR_TESTING, "python -m benchmarks.peers", True),
        (OUR_TESTING, "store install --group dev pytest ipykernel", False),
        (OUR_TESTING, "a CVMFS gateway", False),
        (INSTALL_BY_NAME, "pip install store", True),
        (INSTALL_BY_NAME, "pip install --user 'store>=0.3'", True),
        (INSTALL_BY_NAME, "uv tool install store", True),
        (INSTALL_BY_NAME, "Needs `store[s3]`", True),
        (INSTALL_BY_NAME, "pip install . && store doctor", False),
        (INSTALL_BY_NAME, "pip install ./store", False),
        (INSTALL_BY_NAME, "pip install .\nstore doctor", False),
    ],
)
def test_what_the_patterns_find(pattern, text, is_found):
    assert bool(pattern.search(text)) == is_found
