"""Unpacking: every usual format, and nothing outside the folder."""

import contextlib
import io
import os
import random
import struct
import zipfile
import zlib

import pytest

from store.errors import StoreError
from store.fetch import archives
from tests.support.archives import HardLink, Link, tar_of, zip_of

MEMBERS = {"top/a..b": "text", "top/run": "#!/bin/sh", "top/link": Link("a..b"), "top/A..b": "TEXT"}
FORMATS = {kind: tar_of(MEMBERS, kind) for kind in ("", "gz", "bz2", "xz", "zst")}
FORMATS["zip"] = zip_of(MEMBERS)


def unpacked(tmp_path, data, folder="out"):
    (tmp_path / "archive").write_bytes(data)
    archives.unpack(str(tmp_path / "archive"), str(tmp_path / folder), "the.archive")
    return tmp_path / folder


@pytest.mark.parametrize("kind", FORMATS)
def test_every_usual_format(tmp_path, kind):
    top = unpacked(tmp_path, FORMATS[kind]) / "top"
    assert [(top / name).read_text() for name in ("a..b", "A..b")] == ["text", "TEXT"]
    assert os.readlink(top / "link") == "a..b"
    assert [(top / name).stat().st_mode & 0o777 for name in ("run", "a..b")] == [0o755, 0o644]


@pytest.mark.parametrize("pack", [tar_of, zip_of])
@pytest.mark.parametrize(
    "members",
    [
        {"../x": "escaped"},
        {"a/../../x": "escaped"},
        {"up": Link(".."), "up/x": "escaped"},
        {"d/" * 200 + "x": ""},
        {"a/b": "", "a": "a file over a folder"},
    ],
)
def test_members_that_leave_the_folder_are_refused(tmp_path, pack, members):
    with pytest.raises(StoreError, match=r"cannot unpack the\.archive"):
        unpacked(tmp_path, pack(members))
    assert sorted(os.listdir(tmp_path)) == ["archive", "out"]


def test_no_link_is_written_or_read_through(tmp_path):
    (tmp_path / "victim").write_text("kept")
    out = unpacked(tmp_path, tar_of({"x": Link("../victim"), "./x": "new"}))
    assert ((out / "x").read_text(), (tmp_path / "victim").read_text()) == ("new", "kept")
    out = unpacked(tmp_path, tar_of({"x": Link("../victim"), "y": HardLink("x")}), "second")
    assert os.readlink(out / "y") == "../victim"
    with pytest.raises(StoreError, match="hard link"):
        unpacked(tmp_path, tar_of({"x": Link(".."), "y": HardLink("x/victim")}), "third")


@pytest.mark.parametrize(
    ("limit", "words"), [("MAX_BYTES", "unpacks to"), ("MAX_ENTRIES", "entries")]
)
def test_limits(tmp_path, monkeypatch, limit, words):
    monkeypatch.setattr(archives, limit, 3)
    with pytest.raises(StoreError, match=words):
        unpacked(tmp_path, FORMATS["gz"])


@pytest.mark.parametrize("kind", FORMATS)
def test_a_damaged_archive_is_refused_or_unpacked_and_never_crashes(tmp_path, kind):
    chance, refused = random.Random(1), 0
    for attempt in range(60):
        data = bytearray(FORMATS[kind])
        data[chance.randrange(min(len(data), 600))] ^= chance.randrange(1, 256)
        refused += 1
        with contextlib.suppress(StoreError):
            unpacked(tmp_path, data[: chance.choice([len(data), len(data) // 2])], str(attempt))
            refused -= 1
    assert refused


def test_names_that_the_file_system_cannot_tell_apart_are_both_given(tmp_path):
    unpacker = archives.Unpacker(str(tmp_path / "out"), "it")
    unpacker.add_file("A.h", io.BytesIO(b"first"), False)
    # A stand-in for a file system that folds case.
    os.link(tmp_path / "out/A.h", tmp_path / "out/a.h")
    with pytest.raises(StoreError, match=r"can't tell 'a\.h' from 'A\.h'"):
        unpacker.add_file("a.h", io.BytesIO(b"second"), False)
    assert (tmp_path / "out/A.h").read_bytes() == b"first"


@pytest.mark.parametrize("size", [0, 1, 1 << 20, (3 << 20) + 1])
@pytest.mark.parametrize("is_random", [False, True])
def test_a_deflated_member_is_read_whole_under_its_unicode_name(tmp_path, size, is_random):
    """Python's own zipfile reads the Unicode Path field only from 3.12 on."""
    data = random.Random(0).randbytes(size) if is_random else bytes(size)
    field = struct.pack("<BI", 1, zlib.crc32(b"plain")) + "\u00e9t\u00e9".encode()
    member = zipfile.ZipInfo("plain")
    member.extra = struct.pack("<HH", 0x7075, len(field)) + field
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    archives.unpack(str(tmp_path / "a.zip"), str(tmp_path / "out"), "a.zip")
    assert (tmp_path / "out/\u00e9t\u00e9").read_bytes() == data
