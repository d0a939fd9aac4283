"""What moves an id and what does not. A change to an expected value breaks users' stores."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from derivations import canonical
from derivations.catalogue import Catalogue
from derivations.derivation import derivation_id
from derivations.file_tree import DIRECTORY_ENTRY, Entry, content_digest
from derivations.plan.plan_builds import plan

FIXED = Path(__file__).parent / "fixed"
EXPECTED = json.loads((FIXED / "expected.json").read_text())
PLAIN = """
    requires = ["dep"]
    patches = ["fix.patch"]
    options = { size = 1 }
    source = [{ url = "http://example.org/a.tar.gz", sha256 = "%s" }, { path = "src" }]
    build = { script = "make", environment = { A = "1", B = "2" } }
""" % ("ab" * 32)
FILES = {"fix.patch": "one", "src/a.c": "int a;"}


@pytest.mark.parametrize("name", EXPECTED)
def test_committed_ids(name, tmp_path):
    # A checkout may have lost or gained execute bits, which are hashed.
    shutil.copytree(FIXED, tmp_path / "recipes", copy_function=shutil.copyfile)
    (step,) = plan(Catalogue([str(tmp_path / "recipes")]), [name], "fixed")
    assert step.path == EXPECTED[name]


def test_committed_encoding_and_content_digest():
    assert canonical.encode({"b": [1, True, None], "a": "é"}) == b"d2:s1:as2:\xc3\xa9s1:bl3:i1;tn"
    tree = {"d": DIRECTORY_ENTRY, "d/x": Entry("exec", "ab" * 32), "l": Entry("link", "d/x")}
    assert (
        content_digest(tree) == "684339164a9b63632cab5e273123cfc8b59e0e27e3172e62b121d0c28040bb13"
    )


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None)
@given(values, values)
def test_encodings_are_equal_only_for_equal_values(a, b):
    same = json.dumps(a, sort_keys=True) == json.dumps(b, sort_keys=True)
    assert (canonical.encode(a) == canonical.encode(b)) == same


@given(values)
def test_a_remembered_platform_gives_the_id_of_a_fresh_encoding(platform):
    stored = {"name": "pkg", "platform": platform}
    assert derivation_id(stored) == canonical.digest("derivation", stored)


def id_after(recipes, old="", new="", files=FILES, dep=""):
    assert old in PLAIN
    recipes.files(FILES | files)
    recipes.add("dep", dep)
    recipes.add("pkg", PLAIN.replace(old, new) if old else PLAIN)
    return recipes.step("pkg").id


@pytest.mark.parametrize(
    "change",
    [
        {"old": '"make"', "new": '"make all"'},
        {"old": 'A = "1"', "new": 'A = "3"'},
        {"old": "size = 1", "new": "size = 2"},
        {"old": "abab", "new": "cdcd"},
        {"old": "requires", "new": "build-requires"},
        {"old": 'path = "src"', "new": 'path = "src", into = "sub"'},
        {"files": {"fix.patch": "two"}},
        {"files": {"src/a.c": "int b;"}},
        {"files": {"src/new": ""}},
        {"dep": "options.other = 1"},
    ],
    ids=str,
)
def test_what_can_change_the_result_moves_the_id(recipes, change):
    assert id_after(recipes) != id_after(recipes, **change)


@pytest.mark.parametrize(
    "change",
    [
        {"old": "    patches", "new": '    # why\n    description = "d"\n    patches'},
        {"old": 'A = "1", B = "2"', "new": 'B = "2", A = "1"'},
        {"old": "example.org/a", "new": "example.com/b"},
        {"old": "sha256", "new": 'mirrors = ["http://example.net/a"], sha256'},
        {"old": "abab", "new": "ABAB"},
        {"old": "script", "new": 'memory-per-job = "1G", script'},
        {"old": '["dep"]', "new": '["dep@1.0", "dep"]'},
        {"files": {"src/.git/HEAD": "ref"}},
    ],
    ids=str,
)
def test_the_rest_does_not(recipes, change):
    assert id_after(recipes) == id_after(recipes, **change)


def test_the_recipes_location_is_not_in_the_id(recipes, tmp_path):
    before = id_after(recipes)
    recipes.folder = recipes.folder.rename(tmp_path / "elsewhere")
    assert recipes.step("pkg").id == before


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(" = ", "\t=\t").encode(),
        lambda text: text.replace("build-requires", "build_requires").encode(),
    ],
    ids=["mark", "crlf", "utf-16", "tabs", "underscore"],
)
def test_recipes_as_people_save_them_give_the_same_id(recipes, save):
    recipes.add("pkg", 'build-requires = ["gcc"]\n[build]\nscript = """\none\ntwo\n"""\n')
    clean, file = recipes.step("pkg").id, recipes.folder / "pkg.toml"
    file.write_bytes(save(file.read_text()))
    assert recipes.step("pkg").id == clean
