"""What the first release stored still runs and moves. record_release.py recorded it below /mnt.

`top` has a trampoline of each kind and a site, and needs `low`, which has a site too.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from store.base.disk import remove_tree
from store.objects.path import list_paths
from tests.support.driver import COMMAND
from tests.test_formats.frozen import thaw

FIXTURES = Path(__file__).parent / "1/release"
TOP = "el8_amd64_gcc13/external/top/1-72f0453339de8eaea60a39f9ad61a7a9"
PROGRAMS = "{0}script a; {0}snake b; {0}program c"
SAID = "script low a\nsnake low b\nprogram low c"
TRUST = ("--trust", "cache/key.pub")


class Machine:
    """Runs commands with a directory of its own mounted at /mnt, where the fixtures were made."""

    def __init__(self, folder):
        self.folder = folder

    def has(self, *names):
        for name in names:
            thaw(FIXTURES / f"{name}.jsonl", self.folder / name)

    def run(self, *words, code=0):
        mount = ["bwrap", "--dev-bind", "/", "/", "--bind", self.folder, "/mnt", "--chdir", "/mnt"]
        variables = {"PATH": "/usr/bin:/bin", "HOME": "/mnt/home", "REAL_PYTHON": sys.executable}
        variables |= {"STORE_ROOT": "/mnt/store", "STORE_CACHE": "/mnt/local-cache"}
        done = subprocess.run([*mount, *words], env=variables, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        self.stderr = done.stderr
        return done.stdout.strip()

    def __call__(self, *words, code=0):
        return self.run(*COMMAND, *words, code=code)

    def verified(self, *words):
        return json.loads(self("verify", *words, "--json"))["paths"]

    def runs_in(self, root, view=""):
        """`top` works from its own directory below `root`, and from the merged `view`."""
        for folder in filter(None, (f"{root}/{TOP}", view)):
            assert self.run("sh", "-ec", PROGRAMS.format(f"{folder}/bin/")) == SAID
        site = self.folder / root / TOP / "site"
        assert Path(site.read_text().strip()) == Path(f"/mnt/{root}/{TOP}/private/word")

    def runs(self, *words):
        assert self("run", *words, "--", "sh", "-ec", PROGRAMS.format("")) == SAID


@pytest.fixture
def machine(tmp_path):
    (folder := tmp_path / "mnt").mkdir()
    yield Machine(folder)
    remove_tree(str(folder))


def test_a_store_runs_and_gc_keeps_it_while_it_is_rooted(machine):
    machine.has("store", "local-cache")
    machine.runs(f"/mnt/store/{TOP}")
    machine("gc", "--older-than", "0s")
    assert machine.verified() == machine.verified(f"/mnt/store/{TOP}") == 2
    machine.runs_in("store")
    machine.runs(TOP)
    machine("root", "remove", "kept")
    machine("gc", "--older-than", "0s")
    assert list_paths(f"{machine.folder}/store") == []


def test_a_store_exports_pushes_and_publishes(machine):
    machine.has("store")
    machine("export", TOP, "--to", "export")
    machine.runs_in("export", "export")
    machine("publish", TOP, "--to", "area", "--view", "new")
    machine.runs_in("area", "area/views/new")
    assert machine.verified("./export") == machine.verified("./area") == 2
    machine("keygen", "key")
    machine("push", TOP, "--to", "cache", "--key", "key")
    manifest = machine.folder / "store" / TOP / ".store/manifest.json"
    before = manifest.read_bytes()
    remove_tree(f"{machine.folder}/store")
    machine("pull", TOP, "--from", "cache", "--trust", "key.pub")
    machine.runs_in("store")
    for root in ("store", "export", "area"):
        assert (machine.folder / root / TOP / ".store/manifest.json").read_bytes() == before


@pytest.mark.parametrize("words", [[TOP], ["top"], ["top@1"]], ids=" ".join)
def test_a_cache_is_pulled_from(machine, words):
    machine.has("cache")
    assert machine("pull", *words, "--from", "cache", *TRUST) == f"/mnt/store/{TOP}"
    machine.runs_in("store")


def test_a_cache_is_verified_copied_and_pruned(machine):
    machine.has("cache")
    assert TOP in machine("cache", "list", "cache")
    assert TOP in machine("cache", "copy", "cache", "copy", *TRUST)
    for cache in ("cache", "copy"):
        assert "removed" not in machine("cache", "prune", cache, "--older-than", "0s", *TRUST)
        assert machine("cache", "verify", cache, *TRUST).startswith("2 paths")
    machine("pull", "top", "--from", "copy", *TRUST)
    machine.runs_in("store")
    assert machine("cache", "prune", "cache", "--drop", "top", *TRUST).endswith("0 B in 0 paths")


def test_an_export_runs_and_moves(machine):
    machine.has("export")
    assert machine.verified("./export") == 2
    machine.runs_in("export", "export")
    (machine.folder / "export").rename(machine.folder / "moved")
    machine.run("moved/bin/store-relocate")
    machine.runs_in("moved", "moved")
    assert machine.verified("./moved") == 2


@pytest.mark.parametrize("name", [f"/mnt/area/{TOP}", "top"])
def test_an_area_is_used_where_it_lies(machine, name):
    machine.has("area")
    machine.runs(name, "--reference", "area")
    machine("export", name, "--reference", "area", "--to", "export")
    machine.runs_in("export", "export")
    machine("keygen", "key")
    machine("push", name, "--reference", "area", "--to", "cache", "--key", "key")
    assert machine("pull", "top", "--from", "cache", "--trust", "key.pub") == f"/mnt/store/{TOP}"
    machine.runs_in("store")


def test_an_area_runs_and_takes_more(machine):
    machine.has("area", "store")
    machine.runs_in("area", "area/views/now")
    machine("publish", "top", "--reference", "area", "--to", "next", "--view", "over")
    assert machine.run("sh", "-ec", PROGRAMS.format("next/views/over/bin/")) == SAID
    machine("publish", TOP, "--to", "area", "--view", "again")
    machine.runs_in("area", "area/views/again")
    assert machine.verified("./area") == 2


def test_a_name_pulls_the_old_path_although_its_recipe_now_gives_another_id(machine):
    machine.has("cache", "recipes")
    pull = ["pull", "top", "--recipes", "recipes", "--from", "cache", *TRUST]
    assert machine(*pull) == f"/mnt/store/{TOP}"
    assert "which build rules 1 made" in machine.stderr
    assert machine("path", "top", "--recipes", "recipes") != f"/mnt/store/{TOP}"


def test_a_derivation_is_shown_as_it_was_stored(machine):
    machine.has("store")
    stored = json.loads((machine.folder / "store" / TOP / ".store/manifest.json").read_text())
    # Today's encoding would leave this out.
    assert stored["derivation"]["seal"] == {}
    shown = json.loads(machine("show", TOP, "--json"))
    assert (shown["manifest"], shown["derivation"]) == (stored, stored["derivation"])
    told = json.loads(machine("provenance", TOP))["predicate"]["buildDefinition"]
    assert told["externalParameters"]["derivation"] == stored["derivation"]


def test_an_audit_rehashes_and_says_that_other_rules_built_it(machine):
    machine.has("store", "recipes")
    audit = ["audit", TOP, "--closure", "--recipes", "recipes", "--json"]
    results = json.loads(machine(*audit, code=3))["results"]
    assert [result["name"] for result in results] == ["low", "top"]
    assert all("other rules built it" in result["reason"] for result in results)
    (file := machine.folder / "store" / TOP / "private/word").chmod(0o644)
    file.write_text("lox")
    file.chmod(0o444)
    _, top = json.loads(machine(*audit, code=1))["results"]
    assert [difference["file"] for difference in top["differences"]] == ["private/word"]


def test_early_cutoff_takes_no_path_of_other_rules(machine):
    machine.has("store", "recipes", "local-cache")
    shown = json.loads(machine("show", machine("realise", "low", "--recipes", "recipes"), "--json"))
    old, new = sorted(list_paths(f"{machine.folder}/store")[:2], key=lambda p: p.platform.rules)
    assert (old.name, old.platform.rules, new.manifest.id) == ("low", 1, shown["id"])
    assert "reused" not in shown["manifest"]["provenance"]
    assert old.manifest.build_key != new.manifest.build_key
    assert "rules" in machine("explain", new.path)


@pytest.mark.parametrize("tree", ["store", "export", "area"])
def test_a_changed_byte_in_any_generated_file_is_found(machine, tree):
    machine.has(tree)
    top = machine.folder / tree / TOP
    files = [top / ".store/launch", *top.glob("etc/*/*")]
    assert len(files) == (1 if tree == "store" else 4)
    originals = {file: file.read_bytes() for file in files}
    # In the template's text, and in what was filled in.
    for word in (b"o", b"LOW_WORD"):
        for file, data in originals.items():
            file.chmod(0o644)
            file.write_bytes(data.replace(word if word in data else b"top", b"X" * len(word), 1))
            file.chmod(0o444)
        damage = json.loads(machine("verify", f"./{tree}", "--json", code=1))["damage"]
        assert {top / found["file"] for found in damage} == set(files)
