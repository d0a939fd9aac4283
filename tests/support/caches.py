"""Machines that push to and pull from caches, and what tests check of them."""

import contextlib
import os
import random
import time
from pathlib import Path
from unittest import mock

import pytest

from derivations.errors import Error
from derivations.file_tree import content_digest
from derivations.sources.hash_local_files import read_directory
from store import api
from store.build.add_directory import add_tree
from store.cache.format.signing_keys import generate_key
from store.objects.store_path import list_paths
from tests.support.driver import Driver, opened, write_files

DAY = 86400


class Site(Driver):
    """A store of its own, used through the Python API or, when called, the command."""

    def __init__(self, folder, key, url):
        super().__init__(folder / "store", folder / "downloads", folder)
        self.folder, self.key, self.url = folder, key, url

    def add(self, files, name="data", version="1"):
        source = write_files(self.folder / f"tree-{os.urandom(4).hex()}", files)
        source.mkdir(exist_ok=True)
        with self.context() as context:
            return add_tree(context, str(source), name, version)

    def push(self, path, to="", key="", **options):
        with self.context() as context:
            request = api.Request([path.location])
            return api.push(context, request, to or self.url, key or self.key, **options)

    def pull(self, path, *urls, trust=(), **settings):
        """Also requires that the new path holds the very files of `path`."""
        with self.context(**settings) as context:
            keys = [f"{key}.pub" for key in trust or [self.key]]
            done = api.pull(context, api.Request([path.location]), urls or [self.url], keys)
        assert done.paths == (f"{self.root}/{path.path}",)
        assert content_on_disk(done.paths[0]) == path.manifest.content
        assert opened(done.paths[0]).manifest == path.manifest
        return done

    def pull_name(self, name, url="", trust=(), platform=""):
        """The relative path that `name` gives."""
        request = api.Request([name], platform)
        (location,) = call(self, api.pull, request, [url or self.url], trust=trust).paths
        return opened(location).path

    @contextlib.contextmanager
    def refusing(self, reason, match=""):
        """The block fails for this reason, and leaves the store's paths as they were."""
        before = [path.path for path in list_paths(str(self.root))]
        with pytest.raises(Error, match=match or None) as caught:
            yield
        assert caught.value.reason == reason, caught.value
        assert caught.value.hint
        assert [path.path for path in list_paths(str(self.root))] == before
        assert not list(self.root.glob(".store/work/*"))


def call(site, function, *arguments, trust=(), **options):
    with site.context() as context:
        keys = [f"{key}.pub" for key in trust or [site.key]]
        return function(context, *arguments, trust=keys, **options)


def prune(site, url="", dry_run=False, **retention):
    retention = api.Retention(**retention)
    return call(site, api.cache_prune, url or site.url, retention, dry_run=dry_run)


def problems(site, url="", *names, **options):
    done = call(site, api.cache_verify, url or site.url, names, **options)
    return sorted({problem.reason for problem in done.problems})


def new_key(tmp_path, name="new"):
    generate_key(file := str(tmp_path / name))
    return file


@contextlib.contextmanager
def clock(seconds):
    """In the block, this process's clock is wrong by so much."""
    now, now_ns = time.time, time.time_ns
    with (
        mock.patch("time.time", lambda: now() + seconds),
        mock.patch("time.time_ns", lambda: now_ns() + int(seconds) * 10**9),
    ):
        yield


def content_on_disk(location):
    tree = read_directory(str(location), keep_links=["*"]).tree
    return content_digest({p: entry for p, entry in tree.items() if ".store" not in p.split("/")})


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def packs_in(folder):
    return sorted(Path(folder, "packs").iterdir(), key=lambda pack: -pack.stat().st_size)


def flip_byte(file, offset):
    data = bytearray(file.read_bytes())
    data[offset] ^= 1
    file.write_bytes(data)
