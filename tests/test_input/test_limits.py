"""What is past a limit is refused, by a process that may use little memory, time and disk."""

import gzip
import io
import os
import resource
import struct
import subprocess
import sys
import tarfile

import pytest

from store.cache.format.signing_keys import generate_key
from store.errors import StoreError
from store.fetch import archives
from tests.support.archives import tar_of
from tests.support.cache_servers import nginx
from tests.support.caches import Site
from tests.support.driver import REPOSITORY

CAPPED = """
import sys
from derivations.errors import Error
try:
    {}
except Error as error:
    print(error.message)
"""
PLAN = "from derivations.plan.plan_builds import *; plan(Catalogue([sys.argv[1]]), ['app'])"
UNPACK = "from store.fetch.archives import *; unpack(sys.argv[1], sys.argv[1] + '.out', 'it')"


def refusal(statement, argument):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (400 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20 << 20,) * 2)

    command = [sys.executable, "-c", CAPPED.format(statement), argument]
    done = subprocess.run(command, cwd=REPOSITORY, preexec_fn=cap, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


@pytest.mark.parametrize(
    ("kind", "make", "words"),
    [
        ("recipe", lambda: "a = " + "[" * 100_000, "nested over 100"),
        ("recipe", lambda: "a = " + "{a=" * 150 + "1" + "}" * 150, "nested over 100"),
        ("recipe", lambda: "a." * 500_000 + "a = 1", "nested over 100"),
        ("recipe", lambda: "[" + '"a" . ' * 500_000 + "a]", "nested over 100"),
        ("recipe", lambda: "a = " + "1" * 100_000, "number is too long"),
        ("recipe", None, "over 16 MiB"),
        ("lock", lambda: '{"a":' + "[" * 1_000_000, "not valid JSON"),
        ("lock", None, "over 16 MiB"),
    ],
)
def test_documents(documents, kind, make, words):
    file = documents.files[kind]
    file.write_text(make()) if make else os.truncate(file, 50 << 30)
    said = refusal(PLAN, documents.folder)
    assert file.name in said
    assert words in said


def header(kind, size, name="member"):
    member = tarfile.TarInfo(name)
    member.type, member.size = kind, size
    return member.tobuf(tarfile.GNU_FORMAT)


def sparse_tar():
    member, buffer = tarfile.TarInfo("hollow"), io.BytesIO()
    member.pax_headers = {"GNU.sparse.map": "0,0", "GNU.sparse.size": str(1 << 50)}
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        tar.addfile(member)
    return buffer.getvalue()


def zip_of_overlapping_members():
    """A directory whose 100 members of 4 GB all lie at the start of the file."""
    sizes = (0, 4_000_000_000)
    row = struct.pack("<4s6H3L5H2L", b"PK\1\2", 20, 20, 0, 8, 0, 0, 0, *sizes, 1, 0, 0, 0, 0, 0, 0)
    rows = (row + b"a") * 100
    return b"PK\3\4" + rows + struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 100, 100, len(rows), 4, 0)


def zeros_after(start):
    return gzip.compress(start) + gzip.compress(bytes(1 << 20)) * 1024


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: zeros_after(header(tarfile.REGTYPE, 1 << 40)), "over 200 GiB"),
        (lambda: zeros_after(header(tarfile.GNUTYPE_LONGNAME, 1 << 30)), "header is over 16 MiB"),
        (lambda: zeros_after(header(tarfile.XHDTYPE, 1 << 30)), "header is over 16 MiB"),
        (lambda: header(tarfile.XHDTYPE, 0) * 5000, "damaged"),
        (sparse_tar, "over 200 GiB"),
        (zip_of_overlapping_members, "over 200 GiB"),
        (lambda: tar_of({"d/" * 100_000 + "a": ""}), "over 100 directories deep"),
        (lambda: tar_of({"a" * 300: ""}), "too long"),
    ],
)
def test_archives(tmp_path, make, words):
    (tmp_path / "archive").write_bytes(make())
    assert words in refusal(UNPACK, tmp_path / "archive")


@pytest.mark.parametrize("kind", [tarfile.DIRTYPE, tarfile.REGTYPE])
def test_a_repeated_member_counts_each_time(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(archives, "MAX_ENTRIES", 50)
    (tmp_path / "archive").write_bytes(header(kind, 0) * 51)
    with pytest.raises(StoreError, match="over 50 entries"):
        archives.unpack(str(tmp_path / "archive"), str(tmp_path / "out"), "it")


@pytest.mark.parametrize("spoil", [lambda data: data[:1100], lambda data: data.replace(b"b", b"c")])
def test_a_spoilt_header_is_not_taken_for_the_end(tmp_path, spoil):
    (tmp_path / "archive").write_bytes(spoil(tar_of({"a": "1", "b": "2"})))
    with pytest.raises(StoreError, match="damaged"):
        archives.unpack(str(tmp_path / "archive"), str(tmp_path / "out"), "it")


@pytest.mark.parametrize("name", ["cache.json", "paths/*/*/*/*/*.json"])
def test_a_caches_replies(tmp_path, name):
    generate_key(key := str(tmp_path / "key"))
    site = Site(tmp_path / "site", key, str(tmp_path / "cache"))
    site.push(path := site.add({"a": "text"}))
    os.truncate(next((tmp_path / "cache").glob(name)), 50 << 30)
    with nginx(tmp_path, tmp_path / "cache") as port:
        ask = (
            "from store.cache.transfer.path_lookup import *; from store.settings import *; "
            f"Caches(Context(Settings()), sys.argv[1:], [{key + '.pub'!r}]).offer({path.path!r})"
        )
        for url in (site.url, f"http://127.0.0.1:{port}/whole"):
            assert "over the limit" in refusal(ask, url)
