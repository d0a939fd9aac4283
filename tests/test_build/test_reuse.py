"""Early cutoff, the compile cache, and the same result in any store."""

import re

from tests.support.driver import opened, output_of

# Differs in every real build, so equal stamps mean that none ran.
STAMP = "cat /proc/sys/kernel/random/uuid >$out/stamp"
SOURCE = {"main.c": '#include <stdio.h>\nint main(void) { printf("%s %s", __FILE__, PREFIX); }'}


def test_a_dependency_with_the_same_bytes_rebuilds_nothing_and_other_bytes_do(store):
    def top_after(script):
        store.recipe("bottom", script)
        store.recipe("middle", f"{STAMP}; echo $BOTTOM_ROOT >$out/where", requires=["bottom"])
        store.recipe("top", STAMP, requires=["middle"], toml='check.script = "echo ran"')
        done = store("realise", "top")
        return store.path("top"), re.findall(r"(\S+): (building|checking)", done.stderr)

    first, _ = top_after("echo one >$out/data")
    same, work = top_after("# reworded\necho one >$out/data")
    assert same != first
    assert work == [("bottom", "building"), ("top", "checking")]
    assert (same / "stamp").read_text() == (first / "stamp").read_text()
    assert (same / ".store/deps/middle/where").read_text() == f"{store.path('bottom')}\n"
    other, work = top_after("echo two >$out/data")
    assert {name for name, doing in work if doing == "building"} == {"bottom", "middle", "top"}
    assert (other / "stamp").read_text() != (first / "stamp").read_text()


def test_a_dependencys_environment_counts_as_something_that_a_build_sees(store):
    for value in ("one", "two"):
        store.recipe("sets", "true", toml=f'environment.CHOICE = "{value}"')
        store.recipe("reads", "echo $CHOICE >$out/choice", requires=["sets"])
        assert (store.realise("reads") / "choice").read_text() == f"{value}\n"


def test_two_roots_give_the_same_ids_and_content(store, new_store, tmp_path):
    script = 'mkdir $out/bin; gcc -g -DPREFIX=\\"$out\\" $PWD/main.c -o $out/bin/rooted'
    store.recipe("rooted", script, files=SOURCE, tools=["gcc"])
    other = new_store("gcc", "shell", folder=tmp_path / "a root with spaces")
    other.cache = tmp_path / "another-cache"
    here, there = store.realise("rooted"), other.realise("rooted", "-j1")
    assert here.relative_to(store.root) == there.relative_to(other.root)
    assert opened(here).manifest.content == opened(there).manifest.content
    assert output_of(there / "bin/rooted").rstrip("/") == f"/build/src/main.c {there}"


def test_imports_are_the_same_in_an_empty_store(store, new_store):
    assert new_store().content("ninja") == store.content("ninja")


def test_processes_that_want_one_path_build_it_once(store):
    store.realise("shell")
    store.recipe("wanted", f"sleep 1; {STAMP}")
    processes = [store.start("realise", "wanted") for _ in range(3)]
    results = [process.communicate() for process in processes]
    assert {out for out, _ in results} == {f"{store.path('wanted')}\n"}
    assert sum(err.count("wanted: building") for _, err in results) == 1
