"""The parsers that we wrote, on mangled input: each gives a result or an error for users."""

import errno
import os
import random
from pathlib import Path

import msgspec
import pytest

from derivations.catalogue import Catalogue
from derivations.errors import Error
from derivations.recipes.options import parse_overrides
from derivations.recipes.platforms import DEFAULT_PLATFORM
from store.base.disk import remove_tree
from store.base.units import parse_duration, parse_size
from store.cache.format.signing_keys import generate_key
from store.objects.manifest import (
    MANIFEST_FILE,
    TREE_FILE,
    decode_manifest,
    decode_tree,
    listing_digest,
)
from store.registries.conda.unpack import unpack_conda
from store.registries.debian.unpack import unpack_debian
from tests.support.archives import Link, tar_of
from tests.support.caches import Site

PLATFORM = Catalogue().platform(DEFAULT_PLATFORM)
WORDS = [
    b"",
    b"\0",
    b"\xff",
    b"\n",
    b"..",
    b"/",
    b"-1",
    b"9" * 400,
    b"[]",
    b"{}",
    b"null",
    b'"',
    b":",
]


def fuzz(read, sample, count=300):
    """Returns how many of `count` mangled samples were refused."""
    read(sample)
    chance, refused = random.Random(1), 0
    for _ in range(count):
        at = chance.randrange(len(sample))
        new = chance.choice([chance.choice(WORDS), chance.randbytes(1)])
        try:
            read(sample[:at] + new + sample[at + chance.choice([0, len(new), 5, 9999]) :])
        except Error as error:
            assert error.message
            assert error.hint
            refused += 1
        except OSError as error:
            # The command line shows this one as it is, with the name.
            assert error.errno == errno.ENAMETOOLONG
    return refused


@pytest.fixture
def site(tmp_path):
    generate_key(key := str(tmp_path / "key"))
    return Site(tmp_path / "site", key, str(tmp_path / "cache"))


@pytest.mark.parametrize(
    ("parse", "sample"),
    [
        (parse_size, b"1.5 GiB"),
        (parse_duration, b"30min"),
        (lambda t: parse_overrides([t]), b"a.b=1"),
    ],
)
def test_values(parse, sample):
    assert fuzz(lambda data: parse(os.fsdecode(data)), sample)


def test_manifests_and_listings(site):
    path = site.add({"a": "text", "d/run": "#!/bin/sh"})

    def read_listing(data):
        decode_tree(
            data, msgspec.structs.replace(path.manifest, listing=listing_digest(data)), "it"
        )

    manifest, listing = (Path(path.location, n).read_bytes() for n in (MANIFEST_FILE, TREE_FILE))
    assert fuzz(lambda data: decode_manifest(data, "it"), manifest)
    assert fuzz(read_listing, listing)


@pytest.mark.parametrize("name", ["cache.json", "packs/*", "paths/*/*/*/*/*.json"])
def test_a_cache(site, tmp_path, name):
    site.push(path := site.add({"a": "text", "d/run": "#!/bin/sh"}))
    (file,) = (tmp_path / "cache").glob(name)
    there = Site(tmp_path / "there", site.key, site.url)

    def pull(data):
        file.write_bytes(data)
        remove_tree(str(there.root))
        there.pull(path)

    assert fuzz(pull, file.read_bytes(), 60) > 40


@pytest.fixture
def unpacking(tmp_path):
    def run(unpack, data):
        remove_tree(str(work := tmp_path / "work"))
        work.mkdir()
        (work / "package").write_bytes(data)
        unpack(str(work / "package"), str(work / "out"), "it", PLATFORM)
        assert os.listdir(tmp_path) == ["work"]

    return run


def test_debian_packages(unpacking):
    data = tar_of({"usr/bin/a": "text", "usr/bin/b": Link("a")}, "gz")
    sample = b"!<arch>\n%-48s%-10d`\n2.0\n%-48s%-10d`\n" % (
        b"debian-binary",
        4,
        b"data.tar.gz",
        len(data),
    )
    assert fuzz(lambda mangled: unpacking(unpack_debian, mangled), sample + data)


@pytest.mark.parametrize("name", ["paths", "index", "link"])
def test_conda_packages(unpacking, name):
    files = {
        "info/paths.json": b'{"paths":[{"_path":"a","prefix_placeholder":"/opt/p"}]}',
        "info/index.json": b'{"name":"one","noarch":"python"}',
        "info/link.json": b'{"noarch":{"entry_points":["one = one.cli:main"]}}',
        "info/licenses/LICENSE": "text",
        "a": "/opt/p",
    }
    file = f"info/{name}.json"
    assert fuzz(
        lambda data: unpacking(unpack_conda, tar_of(files | {file: data})), files[file], 100
    )
