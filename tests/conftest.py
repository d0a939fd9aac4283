"""Stores for tests. The toolchain is the catalogue's real one, kept between runs."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from store.base.disk import remove_tree
from store.objects.store_path import closure_of
from tests.support.driver import Driver, opened
from tests.support.servers import WebServer, serving
from tests.support.toolchain import seed


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    """One folder for all of xdist's workers."""
    folder = tmp_path_factory.getbasetemp()
    return folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder


@pytest.fixture(scope="session")
def shared_cache(run_folder):
    """The user's downloads, so that they are fetched once, and an empty compile cache."""
    downloads = Path(os.environ.get("STORE_CACHE", "~/.cache/store"), "downloads").expanduser()
    downloads.mkdir(parents=True, exist_ok=True)
    cache = run_folder / f"cache-{os.getpid()}"
    cache.mkdir()
    (cache / "downloads").symlink_to(downloads)
    return cache


@pytest.fixture(scope="session")
def shared_root(run_folder, shared_cache, tmp_path_factory):
    """STORE_TEST_ROOT may name a store to start from, in place of the kept toolchain."""
    if given := os.environ.get("STORE_TEST_ROOT"):
        _clone(Path(given), root := run_folder / f"store-{os.getpid()}", ["*"])
    else:
        seed(root := run_folder / "store", shared_cache, tmp_path_factory.mktemp("toolchain"))
    return root


@pytest.fixture
def store(shared_root, shared_cache, tmp_path):
    """The store that most tests share: give recipes a name or content of their own."""
    return Driver(shared_root, shared_cache, tmp_path)


@pytest.fixture
def new_store(store, tmp_path):
    """Makes private stores that have `store`'s recipes, and the paths of `names` to start with."""
    roots = []

    def make(*names, folder=None):
        roots.append(root := Path(folder or tmp_path / f"store-{len(roots)}"))
        if names:
            tops = map(opened, store("realise", *names).stdout.splitlines())
            _clone(store.root, root, [path.path for path in closure_of(tops)])
        return Driver(root, store.cache, tmp_path)

    yield make
    for root in roots:
        remove_tree(str(root))


@pytest.fixture
def empty_store(tmp_path):
    """A store and a cache with nothing in them."""
    yield Driver(tmp_path / "empty-store", tmp_path / "empty-cache", tmp_path)
    remove_tree(str(tmp_path / "empty-store"))


@pytest.fixture
def web():
    with serving(WebServer()) as server:
        yield server


def _clone(source, target, patterns):
    """Hard links: a test that damages a cloned file must replace it, not write into it."""
    target.mkdir(parents=True)
    paths = [str(path.relative_to(source)) for pattern in patterns for path in source.glob(pattern)]
    subprocess.run(["cp", "-al", "--parents", *paths, target], cwd=source, check=True)


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    # Else each of the thousands of commands would compile our source anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def gpg_home():
    """A place for gpg's home, whose socket must have a shorter path than `tmp_path` gives."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory, "gpg")
