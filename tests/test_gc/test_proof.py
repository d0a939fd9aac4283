"""gc and repair delete only on a whole picture: what cannot be read is not absent."""

import os
import subprocess
import sys

import pytest

from store.base.disk import remove_tree
from tests.support.damage import overwrite, unlock
from tests.support.driver import COMMAND, output_of, write_files
from tests.support.exports import export_to
from tests.support.killing import listing

EVERYTHING = ["gc", "--older-than", "0s", "--only", "store"]
REPAIR = ["verify", "--repair"]


def refused(store, *words):
    """Run a command with no power over modes. It must fail, and its stderr is returned."""
    plain = ["bwrap", "--unshare-user", "--uid", "1000", "--cap-drop", "ALL"]
    command = [*plain, "--dev-bind", "/", "/", *COMMAND, *map(str, words)]
    done = subprocess.run(command, env=store.environment(), capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stderr


def added(store, tmp_path, name, files):
    source = write_files(tmp_path / name, files)
    return store.root / store("add", source, "--name", name, "--version", "1").stdout.strip()


@pytest.fixture
def chain(builder):
    """The rooted `top` links to `middle`, and only that to `low`. `top` has a view."""
    builder.recipe("low", "mkdir $out/share; echo low >$out/share/low")
    builder.recipe("middle", "echo middle >$out/middle", requires=["low"])
    builder.recipe("top", "echo top >$out/top", requires=["middle"])
    builder.recipe("unused", "echo unused >$out/unused")
    builder("realise", "top", "unused")
    builder("root", "add", "top", "--as", "live")
    view = builder("run", "top", "--", "printenv", "CMAKE_PREFIX_PATH").stdout.strip().split(":")[0]
    names = ["top", "middle", "low", "unused"]
    paths = builder("path", *names).stdout.split()
    return dict(zip([*names, "view"], map(builder.root.joinpath, [*paths, view]), strict=True))


def test_whatever_cannot_be_read_stops_gc(builder, chain):
    state = builder.root / ".store"
    kept = write_files(state / "kept/platform/mine", {"touched": ""})
    closed = [state / "roots", state / "roots/live.json", state / "views", kept]
    closed += [chain["top"].parent, chain["top"], chain["top"] / ".store/manifest.json"]
    closed += [chain["low"] / "share", chain["view"] / ".store/view.msgpack", chain["view"]]
    for file in closed:
        mode = file.stat().st_mode
        file.chmod(0)
        said = refused(builder, *EVERYTHING)
        file.chmod(mode)
        assert "nothing was removed" in said and str(file) in said, file
        assert all(path.exists() for path in [*chain.values(), kept]), file


@pytest.mark.parametrize("name", ["roots", "roots/live.json"])
def test_a_root_behind_a_link_that_leads_nowhere_stops_gc(builder, chain, tmp_path, name):
    (link := builder.root / ".store" / name).rename(tmp_path / "away")
    link.symlink_to(tmp_path / "not-mounted")
    assert str(link) in builder(*EVERYTHING, code=1).stderr
    assert all(path.exists() for path in chain.values())


@pytest.mark.parametrize("lost", [[""], [".store"], [".store/deps", ".store/manifest.json"]])
def test_a_path_whose_needs_are_lost_stops_gc_until_it_is_repaired(builder, chain, lost):
    for name in lost:
        remove_tree(str(unlock(chain["middle"]) / name))
    assert "not all that it needs is known" in builder(*EVERYTHING, code=1).stderr
    assert chain["low"].exists() and chain["unused"].exists()
    builder(*REPAIR)
    builder(*EVERYTHING)
    assert chain["low"].exists() and not chain["unused"].exists()


def test_a_view_with_a_damaged_record_stays_and_is_repaired_in_its_place(builder, chain):
    overwrite(chain["view"] / ".store/view.msgpack", b"junk")
    builder(*EVERYTHING)
    builder(*REPAIR)
    assert (chain["view"] / "share/low").read_text() == "low\n"


def test_a_users_file_in_a_path_with_damaged_records_outlives_gc_and_repair(builder, chain):
    for path in (chain["unused"], chain["top"]):
        (unlock(path) / "notes").write_text("mine")
        overwrite(path / ".store/tree.msgpack", b"junk")
    assert f"kept {chain['unused']}: notes was added" in builder(*EVERYTHING).stdout
    builder(*REPAIR)
    rescued = builder.root.glob(".store/kept/rescued/*/*/notes")
    assert [file.read_text() for file in rescued] == ["mine", "mine"]


@pytest.mark.parametrize("place", ["store", "export"])
def test_repair_replaces_nothing_that_it_cannot_look_into(empty_store, tmp_path, place):
    path = added(empty_store, tmp_path, "data", {"share/text": "hello"})
    top = export_to(empty_store, tmp_path / "export", "data") if place == "export" else path
    (unlock(top) / "share/mine").write_text("mine")
    (top / "share").chmod(0)
    before = listing(top)
    assert f"{top}/share" in refused(empty_store, *REPAIR, top)
    assert listing(top) == before


def test_verify_does_not_call_a_store_intact_that_it_cannot_list(empty_store, tmp_path):
    path = added(empty_store, tmp_path, "data", {"text": "hello"})
    path.parent.chmod(0)
    assert str(path.parent) in refused(empty_store, "verify")


def test_a_rebuild_replaces_nothing_while_a_cache_may_have_the_original(builder, tmp_path):
    builder.recipe("dice", "echo $SRANDOM$SRANDOM | tee $out/one | tr 0-9 a-j >$out/two")
    path = builder.realise("dice")
    whole = (path / "two").read_text()
    overwrite(path / "one", b"6")
    builder("keygen", key := tmp_path / "key")
    builder.settings.write_text(
        f'pull-from = ["file://{tmp_path}/not-mounted"]\ntrusted-keys = ["{key}.pub"]'
    )
    assert "a cache may have its own" in builder(*REPAIR, "dice", code=1).stderr
    assert (path / "two").read_text() == whole


SCRIPTS = {
    "sh": ([], "#!/bin/sh\necho; read x\n"),
    "python": ([sys.executable], "print(flush=True); input()\n"),
}


@pytest.mark.parametrize("route", ["path", "link", "relative"])
@pytest.mark.parametrize("language", SCRIPTS)
def test_a_script_that_runs_by_its_store_path_keeps_it(empty_store, tmp_path, language, route):
    interpreter, text = SCRIPTS[language]
    path = added(empty_store, tmp_path, "job", {"bin/job": text})
    (tmp_path / "link").symlink_to(file := path / "bin/job")
    name = {"path": file, "link": "./link", "relative": os.path.relpath(file, tmp_path)}[route]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*interpreter, name], cwd=tmp_path, env={}, **pipes) as script:
        script.stdout.readline()
        empty_store(*EVERYTHING)
        script.communicate(b"\n")
    assert file.exists()
    # Here the path stands in the command of gc's own caller.
    output_of("sh", "-c", '"$@"; true', "sh", *COMMAND, "gc", path, env=empty_store.environment())
    assert not path.exists()
