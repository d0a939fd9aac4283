"""What each release stored still runs and moves."""

import json
import os

import pytest

from store.base.disk import remove_tree
from store.objects.store_path import list_paths
from tests.test_formats.frozen import thaw
from tests.test_formats.machine import PROGRAMS, SAID, TRUST, fixture_file

first_release = pytest.mark.parametrize("machine", [1], indirect=True)
second_release = pytest.mark.parametrize("machine", [2], indirect=True)


def test_a_store_runs_and_gc_keeps_it_while_it_is_rooted(machine):
    machine.has("store", *(["local-cache"] if machine.rules == 1 else []))
    machine.runs(f"/mnt/store/{machine.top}")
    machine("gc", "--older-than", "0s")
    assert machine.verified() == machine.verified(f"/mnt/store/{machine.top}") == 2
    machine.runs_in("store")
    machine.runs(machine.top)
    machine("root", "remove", "kept")
    machine("gc", "--older-than", "0s")
    assert list_paths(f"{machine.folder}/store") == []


def test_a_store_exports_pushes_and_publishes(machine):
    machine.has("store")
    machine("export", machine.top, "--to", "export")
    machine.runs_in("export", "export")
    machine("publish", machine.top, "--to", "area", "--view", "new")
    machine.runs_in("area", "area/views/new")
    assert machine.verified("./export") == machine.verified("./area") == 2
    machine("keygen", "key")
    machine("push", machine.top, "--to", "cache", "--key", "key")
    manifest = machine.folder / "store" / machine.top / ".store/manifest.json"
    before = manifest.read_bytes()
    remove_tree(f"{machine.folder}/store")
    machine("pull", machine.top, "--from", "cache", "--trust", "key.pub")
    machine.runs_in("store")
    for root in ("store", "export", "area"):
        assert (machine.folder / root / machine.top / ".store/manifest.json").read_bytes() == before


@pytest.mark.parametrize("name", ["{}", "top", "top@1"])
def test_a_cache_is_pulled_from(machine, name):
    machine.has("cache")
    assert (
        machine("pull", name.format(machine.top), "--from", "cache", *TRUST)
        == f"/mnt/store/{machine.top}"
    )
    machine.runs_in("store")


@first_release
def test_a_cache_is_verified_copied_and_pruned(machine):
    machine.has("cache")
    assert machine.top in machine("cache", "list", "cache")
    assert machine.top in machine("cache", "copy", "cache", "copy", *TRUST)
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


@pytest.mark.parametrize("name", ["/mnt/area/{}", "top"])
def test_an_area_is_used_where_it_lies(machine, name):
    machine.has("area")
    machine.runs(name := name.format(machine.top), "--reference", "area")
    machine("export", name, "--reference", "area", "--to", "export")
    machine.runs_in("export", "export")
    machine("keygen", "key")
    machine("push", name, "--reference", "area", "--to", "cache", "--key", "key")
    assert (
        machine("pull", "top", "--from", "cache", "--trust", "key.pub")
        == f"/mnt/store/{machine.top}"
    )
    machine.runs_in("store")


def test_an_area_runs_and_takes_more(machine):
    machine.has("area", "store")
    machine.runs_in("area", "area/views/now")
    machine("publish", "top", "--reference", "area", "--to", "next", "--view", "over")
    assert machine.run("sh", "-ec", PROGRAMS.format("next/views/over/bin/")) == SAID
    machine("publish", machine.top, "--to", "area", "--view", "again")
    machine.runs_in("area", "area/views/again")
    assert machine.verified("./area") == 2


@first_release
def test_a_name_pulls_the_old_path_although_its_recipe_now_gives_another_id(machine):
    machine.has("cache", "recipes")
    pull = ["pull", "top", "--recipes", "recipes", "--from", "cache", *TRUST]
    assert machine(*pull) == f"/mnt/store/{machine.top}"
    assert "which build rules 1 made" in machine.stderr
    assert machine("path", "top", "--recipes", "recipes") != f"/mnt/store/{machine.top}"


@first_release
def test_a_derivation_is_shown_as_it_was_stored(machine):
    machine.has("store")
    stored = json.loads(
        (machine.folder / "store" / machine.top / ".store/manifest.json").read_text()
    )
    # Today's encoding would leave this out.
    assert stored["derivation"]["seal"] == {}
    shown = json.loads(machine("show", machine.top, "--json"))
    assert (shown["manifest"], shown["derivation"]) == (stored, stored["derivation"])
    told = json.loads(machine("provenance", machine.top))["predicate"]["buildDefinition"]
    assert told["externalParameters"]["derivation"] == stored["derivation"]


@first_release
def test_an_audit_rehashes_and_says_that_other_rules_built_it(machine):
    machine.has("store", "recipes")
    audit = ["audit", machine.top, "--closure", "--recipes", "recipes", "--json"]
    results = json.loads(machine(*audit, code=3))["results"]
    assert [result["name"] for result in results] == ["low", "top"]
    assert all("other rules built it" in result["reason"] for result in results)
    (file := machine.folder / "store" / machine.top / "private/word").chmod(0o644)
    file.write_text("lox")
    file.chmod(0o444)
    _, top = json.loads(machine(*audit, code=1))["results"]
    assert [difference["file"] for difference in top["differences"]] == ["private/word"]


@first_release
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
    top = machine.folder / tree / machine.top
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


@second_release
def test_a_test_area_runs_and_holds_its_baseline(machine):
    machine.has("area", "test-area", "store")
    assert machine.run("test-area/views/pr/bin/extra").startswith("extra ")
    assert machine.run("sh", "-ec", PROGRAMS.format("test-area/views/pr/bin/")) == SAID
    machine.run("sh", "test-area/install.sh", "work")
    assert machine.run("bash", "-ec", f". work/init.sh; {PROGRAMS.format('')}") == SAID
    assert machine.verified("./test-area") >= 1
    machine("retire", "now", "--from", "area", code=1)
    assert "in the area /mnt/test-area uses" in machine.stderr
    machine("retire", "pr", "--from", "test-area")
    machine("retire", "now", "--from", "area")
    assert not (machine.folder / "area").exists()


def word_of(machine, name, cache="cache"):
    path = machine("pull", name, "--from", cache, *TRUST)
    return machine.run("cat", f"{path}/word")


@second_release
def test_a_pruned_cache_keeps_its_names_history_verdicts_and_sources(machine):
    """`data` was pushed as first (pruned), second (disputed), third (version 2) and fourth."""
    machine.has("cache")
    trust = (*TRUST, "--trust", "cache/auditor.pub")
    machine("cache", "copy", "cache", "copy", *trust)
    for cache in ("cache", "copy"):
        assert machine("cache", "verify", cache, *trust) == "5 paths and 1 source: intact"
        words = [word_of(machine, name, cache) for name in ("data", "data@1", "data@2")]
        assert words == ["fourth", "fourth", "third"]
        rows = json.loads(machine("cache", "list", cache, "data", *trust, "--json"))
        second, third, fourth = (row["path"] for row in rows)
        assert [row["names"] for row in rows] == [[], ["data@2"], ["data", "data@1"]]
        machine("pull", second, "--from", cache, *trust, code=1)
        assert "is disputed" in machine.stderr

    machine("keygen", "key")
    machine("push", third, "--to", "copy", "--key", "key")
    trust = (*trust, "--trust", "key.pub")
    assert machine("pull", "data", "--from", "copy", *trust).endswith(third)
    assert machine("pull", "data@1", "--from", "copy", *trust).endswith(fourth)
    for keep, gone in ((2, second), (1, fourth)):
        pruned = machine("cache", "prune", "copy", "--keep", str(keep), *trust, "--json")
        assert json.loads(pruned)["removed"] == [gone]
    assert machine("cache", "verify", "copy", *trust) == "3 paths and 1 source: intact"


@second_release
def test_a_caches_sources_serve_a_build(machine):
    machine.has("cache", "recipes")
    settings = 'pull-from = ["cache"]\ntrusted-keys = ["cache/key.pub"]\n'
    (machine.folder / "home/.config/store").mkdir(parents=True)
    (machine.folder / "home/.config/store/settings.toml").write_text(
        settings.replace('"cache', '"/mnt/cache') + 'registries.conda = ["file:///mnt/gone"]'
    )
    (file,) = machine("fetch", "low", "--recipes", "recipes").splitlines()
    assert "etc/word" in machine.run("tar", "-tf", file)


def test_a_project_builds_after_accept_with_its_own_pins(store, tmp_path):
    project = thaw(fixture_file(2, "project"), tmp_path / "project")
    lock = project / "recipes/pins-1.el8_amd64_gcc13.lock"
    before = lock.read_bytes()
    store("accept", cwd=project)
    code = "import six; print(six.__version__)"
    assert store("run", "--", "python3", "-c", code, cwd=project).stdout == "1.16.0\n"
    assert lock.read_bytes() == before
    store("migrate", cwd=project)
    assert store("run", "--", "python3", "-c", code, cwd=project).stdout == "1.16.0\n"
    assert "/pypi+six/1.16.0-" in store("path", "pypi+six", cwd=project).stdout


@second_release
def test_a_rollback_goes_through_the_old_history_of_a_name(machine):
    machine.has("cache")
    machine("keygen", "key")
    trust = (*TRUST, "--trust", "key.pub")
    for word in ("third", "second"):
        machine("rollback", "data", "--from", "cache", "--key", "key", *trust)
        assert (
            machine.run("cat", f"{machine('pull', 'data', '--from', 'cache', *trust)}/word") == word
        )
    releases = json.loads(machine("history", "data", "--from", "cache", *trust, "--json"))
    assert [release["state"] for release in releases] == ["current", "withdrawn", "withdrawn"]


def test_a_view_is_rolled_back_to_what_an_earlier_release_published(machine):
    machine.has("area", "store")
    before = os.readlink(machine.folder / "area/views/now")
    low = next(path.path for path in list_paths(f"{machine.folder}/store") if path.name == "low")
    machine("publish", low, "--to", "area", "--view", "now")
    machine("rollback", "now", "--from", "area")
    assert os.readlink(machine.folder / "area/views/now") == before
    machine.runs_in("area", "area/views/now")
