import errno
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from store import api
from store.base import disk
from store.publish import cvmfs_transactions
from store.publish.destination import Destination
from store.publish.plan import Wanted
from store.publish.publish_closures import publish
from store.publish.retire import Selection, retire
from tests.support.driver import Driver
from tests.test_publish.stand_in import StandIn

LIB = "mkdir $out/share; echo hello > $out/share/greeting; echo $out > $out/share/where"
APP = """
mkdir $out/bin; cd $out/bin
printf '#!/bin/sh\\necho $(cat %s/share/greeting) %s\\n' $GREETING_ROOT $OPTION_WHOM > greet
chmod +x greet
"""


@pytest.fixture(scope="session")
def built(shared_root, shared_cache, tmp_path_factory):
    """Two builds of one program, which reads a file of its dependency by an absolute path."""
    store = Driver(shared_root, shared_cache, tmp_path_factory.mktemp("built"))
    store.recipe("greeting", LIB)
    store.recipe("greet", APP, requires=["greeting"], toml='options.whom = "old"')
    with store.context() as context:
        lib, old = api.realise(context, api.Request(["greeting", "greet"]))
        (new,) = api.realise(context, api.Request(["greet"], overrides=["greet.whom=new"]))
    return SimpleNamespace(lib=lib.path, old=old.path, new=new.path, store=store)


class Site(Driver):
    """A store, with short forms of the calls that these tests make."""

    def publish(self, to, *paths, view="", over=(), dry_run=False, kind=Destination, **options):
        with self.context(references=tuple(map(str, over))) as context:
            wanted = Wanted([context.store.acquire(path) for path in paths], view)
            return publish(kind(context, str(to), **options), wanted, dry_run)

    def retire(self, area, *names, kind=Destination, used_by=(), gone=(), **selection):
        with self.context() as context:
            return retire(kind(context, str(area)), Selection(names, **selection), used_by, gone)


@pytest.fixture
def site(built, tmp_path, monkeypatch):
    """A private store that holds only what was built."""
    # Nothing here cuts the power, and on a busy disk each sync takes long.
    monkeypatch.setattr(disk, "sync_file_system", lambda path: None)
    monkeypatch.setattr(disk, "sync_directory", lambda path: None)
    (root := tmp_path / "site").mkdir()
    command = ["cp", "-al", "--parents", built.lib, built.old, built.new, root]
    subprocess.run(command, cwd=built.store.root, check=True)
    shutil.copytree(built.store.recipes, tmp_path / "recipes", dirs_exist_ok=True)
    yield Site(root, built.store.cache, tmp_path)
    disk.remove_tree(str(root))


@pytest.fixture
def area(tmp_path):
    return Path(tmp_path, "area").resolve()


@pytest.fixture
def as_client():
    """Runs a command with a folder mounted read-only, as a user who has no power over modes."""

    def run(driver, folder, at, *command, hide=None):
        words = ["bwrap", "--unshare-user", "--uid", "1000", "--dev-bind", "/", "/"]
        words += ["--ro-bind", folder, at, *(["--tmpfs", hide] if hide else []), *command]
        return subprocess.run(
            list(map(str, words)), env=driver.environment(), capture_output=True, text=True
        )

    return run


@pytest.fixture
def server(site, tmp_path, monkeypatch):
    stand_in, rename = StandIn(tmp_path.resolve() / "host", site), os.rename
    monkeypatch.setenv("STORE_CVMFS_ROOT", str(stand_in.top))
    monkeypatch.setenv("PATH", f"{stand_in.top}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(cvmfs_transactions, "_ABORT_PAUSES", (0, 0))

    def overlay_rename(source, target):
        published = Path(str(source).replace(str(stand_in.mount), str(stand_in.revision)))
        if published != Path(source) and published.is_dir() and not published.is_symlink():
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        rename(source, target)

    monkeypatch.setattr(os, "rename", overlay_rename)
    return stand_in
