"""Two users of one group, with one STORE_CACHE or one store."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from store.base.disk import remove_tree
from tests.support.driver import COMMAND, Driver, write_files
from tests.support.killing import listing
from tests.support.stores import seed
from tests.support.users import as_user

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="only root can act as two users")
FIRST, SECOND, GROUP = 61001, 61002, 61000


@pytest.fixture
def common():
    """A directory of the group's. pytest's own are closed to other users."""
    folder = Path(tempfile.mkdtemp())
    for made in (folder, folder / "cache", folder / "store"):
        made.mkdir(exist_ok=True)
        os.chown(made, 0, GROUP)
        made.chmod(0o2775)
    yield folder
    remove_tree(str(folder))


def run_as(user, store, *words, code=0):
    command = list(map(str, [*as_user(user, GROUP), *COMMAND, *words]))
    options = {"env": store.environment(), "cwd": store.recipes, "umask": 0o022}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_a_cache_serves_both(store, common):
    seed(store, area := common / "tools", "gcc", "shell")
    for user in (FIRST, SECOND):
        own = Driver(common / f"store-{user}", common / "cache", common)
        text = f"int user = {user};"
        source = write_files(common, {f"{user}.c": text}) / f"{user}.c"
        digest = hashlib.sha256(text.encode()).hexdigest()
        toml = f'source = [{{ url = "{source.as_uri()}", sha256 = "{digest}" }}]'
        script = f"""
            echo 'int same;' >same.c; gcc -c same.c; gcc -c {user}.c; cp *.o $out
            for n in 1 2 3 4 5 6; do echo "int x{user}$n;" >x.c; gcc -c x.c; done
        """
        own.recipe("app", script, toml=toml, tools=["gcc"])
        run_as(user, own, "realise", "app", "--reference", area)
    entries = [f for f in common.glob("cache/compile/*/?/?/*") if f.name != "stats"]
    # The second user had a hit for same.c.
    assert sorted(file.stat().st_uid for file in entries) == [FIRST] * 8 + [SECOND] * 7

    for file in [*common.glob("cache/compile/*"), *common.glob("cache/downloads/*")]:
        os.utime(file, (0, 0))
    run_as(SECOND, own, "gc", "--only", "compile", "--only", "downloads")
    assert not any(map(Path.exists, entries))
    assert not [file for file in common.glob("cache/downloads/**/*") if file.is_file()]


def test_a_store_is_its_owners_to_change_and_the_others_to_use(common):
    store = Driver(common / "store", common / "cache", common)
    write_files(common / "tree", {"bin/tool": "#!/bin/sh\necho hello"})
    add = ["add", common / "tree", "--version", "1", "--name"]
    run_as(FIRST, store, *add, "tool")
    subprocess.run(["chmod", "g+w", *store.root.glob(".store"), *store.root.glob(".store/*")])
    before = listing(store.root)
    assert run_as(SECOND, store, "run", "tool", "--", "tool") == "hello\n"
    for words in (["gc", "--older-than", "0s"], [*add, "other"]):
        assert "another user's" in run_as(SECOND, store, *words, code=1)
    assert listing(store.root) == before
    assert "removed" in run_as(FIRST, store, "gc", "--older-than", "0s")
