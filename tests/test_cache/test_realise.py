"""Built closures through a cache, and `realise` deciding between pulling and building."""

import hashlib
import shutil
import subprocess
from pathlib import Path

import pytest

from store.cache.format.signing_keys import generate_key
from tests.support.caches import flip_byte, packs_in
from tests.support.driver import Driver, opened, output_of, write_files


@pytest.fixture
def configure(store, key, folder):
    """All stores of a test share one settings file."""

    def write(*urls):
        sources = ", ".join(f'"{url}"' for url in urls or [folder])
        store.settings.write_text(
            f'pull-from = [{sources}]\npush-to = "{folder}"\n'
            f'signing-key = "{key}"\ntrusted-keys = ["{key}.pub"]\n'
        )

    return write


@pytest.fixture
def plain(tmp_path, store):
    """Makes stores for bare recipes, which need neither a toolchain nor a sandbox."""
    return lambda name: Driver(tmp_path / name, tmp_path / f"{name}-cache", tmp_path)


def test_a_closure_runs_at_another_root_without_a_sandbox_or_build_tools(
    store, empty_store, configure, tmp_path
):
    store.recipe("cached-unmentioned", "echo kept > $out/note")
    store.recipe(
        "cached-app",
        'mkdir $out/bin; echo found > $out/data; gcc -DAT="\\"$out/data\\"" a.c -o $out/bin/app',
        files={
            "a.c": '#include <stdio.h>\nint main() { return putchar(getc(fopen(AT, "r"))) < 0; }'
        },
        requires=["cached-unmentioned"],
        tools=["gcc"],
    )
    built = opened(store.realise("cached-app"))
    assert built.tree["bin/app"].sites
    configure()
    store("push", "cached-app")
    write_files(tmp_path / "broken", {"bwrap": "#!/bin/sh\nexit 1\n"})
    empty_store.env = {"PATH": str(tmp_path / "broken")}
    done = empty_store("realise", "cached-app")
    assert "cached-app: pulled from" in done.stderr
    path = opened(done.stdout.strip())
    assert output_of(f"{path.location}/bin/app") == "f"
    with open(f"{path.location}/bin/app", "rb") as file:
        assert path.location.encode() in file.read()
    names = {found.name for found in empty_store.root.glob("el8*/*/*")}
    assert names == {"cached-app", "cached-unmentioned", "gcc-runtime"}
    assert not empty_store.cache.exists()

    # What was pulled can be passed on, even with its placeholder form gone from the pool.
    shutil.rmtree(empty_store.root / ".store/objects")
    assert empty_store.json("push", "cached-app", "--to", tmp_path / "second")["moved"]
    assert [p.name for p in packs_in(tmp_path / "second")] == [
        p.name for p in packs_in(tmp_path / "cache")
    ]


def test_realise_says_why_it_builds(store, plain, configure, folder, tmp_path, closed):
    store.recipe("low", toml="bare = true")
    store.recipe("top", toml="bare = true", requires=["low"])
    plain("a")("realise", "low")
    configure()
    plain("a")("push", "low")
    said = plain("b")("realise", "top").stderr
    assert f"top: not in {folder.as_uri()}, so it is built here" in said
    assert "low: pulled from" in said

    configure(closed)
    said = plain("c")("realise", "top").stderr
    assert said.count("cannot be used") == 1
    assert "low: a cache is down, so it is built here" in said
    assert plain("c")("realise", "top").stderr == ""

    configure()
    generate_key(stranger := str(tmp_path / "stranger"))
    plain("b")("push", "top", "--key", stranger)
    flip_byte(packs_in(folder)[0], -1)
    said = plain("d")("realise", "top").stderr
    assert "is not trusted" in said
    assert "is damaged" in said
    assert "pulled" not in said


def test_build_time_dependencies_are_pushed_on_request(store, plain, configure):
    store.recipe("tool", toml="bare = true")
    store.recipe("top", toml="bare = true", tools=["tool"])
    plain("a")("realise", "top")
    configure()
    assert len(plain("a").json("push", "top")["moved"]) == 1
    assert "is not in" in plain("b")("pull", "tool", code=1).stderr
    assert len(plain("a").json("push", "top", "--build-requires")["moved"]) == 1
    plain("b")("pull", "tool")


def test_an_id_with_two_contents_is_reported(new_store, configure, empty_store):
    first, second = new_store("shell"), new_store("shell")
    first.recipe("dice", "cat /proc/sys/kernel/random/uuid > $out/roll")
    first.recipe("player", "echo > $out/x", requires=["dice"])
    rolls = [(site.realise("dice") / "roll").read_text() for site in (first, second)]
    first("realise", "player")
    configure()
    first("push", "player")
    (conflict,) = second.json("push", "dice")["conflicts"]
    assert "does not reproduce" in conflict
    assert conflict.endswith("it stays")
    assert "was built against content" in second("pull", "player").stderr
    assert second.json("push", "dice", "--replace")["moved"]
    assert (empty_store.realise("dice") / "roll").read_text() == rolls[1]


def test_pushed_sources_outlive_their_upstream(store, new_store, configure, web, tmp_path):
    web.files["/a.txt"] = data = b"from the web\n"
    repository = write_files(tmp_path / "upstream", {"b.txt": "from git\n"})
    git = ["git", "-C", repository, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *words], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    sources = f"""source = [
        {{ url = "{web.url}/a.txt", sha256 = "{hashlib.sha256(data).hexdigest()}" }},
        {{ git = "{repository}", commit = "{commit}" }},
    ]"""
    first, second = new_store("shell"), new_store("shell")
    first.cache, second.cache = tmp_path / "first", tmp_path / "second"
    (first.cache / "downloads").mkdir(parents=True)
    for file in map(Path, packages := store.json("fetch", "shell")):
        (first.cache / "downloads" / file.name).symlink_to(file)
    first.recipe("kept", "cat a.txt b.txt > $out/both", toml=sources)
    first("realise", "kept")
    configure()
    assert first.json("push", "kept", "--sources")["sources"] == len(packages) + 2
    del web.files["/a.txt"]
    shutil.rmtree(repository)
    shutil.rmtree(first.cache)
    assert first.json("push", "kept", "--sources")["bytes-sent"] == 0
    assert len(first.json("fetch", "kept")) == len(packages) + 2
    second.recipe("kept", "cat b.txt a.txt > $out/both", toml=sources)
    assert (second.realise("kept") / "both").read_text() == "from git\nfrom the web\n"
