"""A running program keeps its paths, and a store keeps working when it is moved or read-only."""

import shlex
import subprocess
import sys

import pytest

from store.base.disk import remove_tree
from store.gc.choose_garbage import Limits
from store.gc.collect import collect
from tests.support.driver import COMMAND, Driver, output_of

WAIT = "print(flush=True); input()"
DAEMON = f"import os; os.fork() and os._exit(0); os.closerange(3, 9999); {WAIT}"
PROGRAMS = {
    "redirects": ["sh", "-c", "exec 3>&1 4>&2 5>&1; echo; read x"],
    "closes all": ["env", "-i", sys.executable, "-c", f"import os; os.closerange(3, 9999); {WAIT}"],
    "becomes a daemon": [sys.executable, "-c", DAEMON],
}


def gc(store):
    with store.context() as context:
        return collect(context, Limits(0))


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_keeps_its_paths_whatever_it_does_with_descriptors(empty_store, data, program):
    with empty_store.start("run", "data", "--", *PROGRAMS[program], stdin=-1) as process:
        process.stdout.readline()
        if program == "becomes a daemon":
            process.wait()
        assert not {removal.kind for removal in gc(empty_store).removed} & {"path", "view"}
        process.communicate("\n")
    gc(empty_store)
    assert not data.exists()


@pytest.fixture
def sited(new_store):
    """A private store with `app`, whose file `site` names another by its store path."""
    store = new_store("shell")
    store.recipe(
        "app", "mkdir $out/share; echo hello >$out/share/word; echo $out/share/word >$out/site"
    )
    store.realise("app")
    return store


SHOW = ["run", "app", "--", "sh", "-c", 'cat "$(cat "${PATH%%/bin:*}/site")"']


def test_a_moved_store_works_after_a_repair(sited, tmp_path):
    assert sited(*SHOW).stdout == "hello\n"
    moved = Driver(sited.root.rename(tmp_path / "moved"), sited.cache, tmp_path)
    moved.start(*SHOW).communicate()
    moved("verify", "app", "--repair")
    assert moved(*SHOW).stdout == "hello\n"
    remove_tree(str(moved.root))


def test_a_read_only_store_runs_publishes_and_says_what_gc_would_do(sited, tmp_path):
    sited.recipe("new", "true")
    # Without the pool, a file with a site has to be mapped back somewhere else.
    remove_tree(str(sited.root / ".store/objects"))
    script = f"""
        "$@" {shlex.join(SHOW)}
        "$@" publish app --to {tmp_path}/area --view now
        "$@" export app --to {tmp_path}/export
        "$@" gc --dry-run --older-than 0s
        for words in gc "realise new" "root add app"; do "$@" $words 2>&1 && exit 1; done; true
    """
    mount = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", sited.root, sited.root]
    said = output_of(*mount, "sh", "-ec", script, "sh", *COMMAND, env=sited.environment())
    assert said.startswith("hello\n") and f"would remove {sited.path('app')}" in said
    assert said.count("is read-only or another user's") == 3
    assert (tmp_path / "area/views/now/share/word").read_text() == "hello\n"


def test_a_touched_build_is_still_touched_after_an_archive(store, empty_store, tmp_path):
    store.recipe("archived", "echo made >$out/file")
    store("shell", "archived", "--", "true")
    store.realise("archived", "--resume")
    store("export", "archived", "--to", tmp_path / "x.tar.zst")
    (tree := tmp_path / "tree").mkdir()
    subprocess.run(["tar", "-xf", tmp_path / "x.tar.zst", "-C", tree], check=True)
    store("keygen", key := tmp_path / "key")
    words = ["push", "archived", "--reference", tree, "--to", tmp_path / "cache", "--key", key]
    assert "was touched by hand" in empty_store(*words, code=1).stderr
