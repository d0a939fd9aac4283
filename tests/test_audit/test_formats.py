"""Pairs of files that no small recipe gives."""

import gzip
import io
import lzma
import random
import struct
import tarfile
import time
import zipfile
import zlib

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from store.audit.causes.compare_by_file_format import compare

NOW = int(time.time())


def zipped(*names, year=2020, data=b""):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(zipfile.ZipInfo(name, (year, 1, 1, 0, 0, 0)), data)
    return stream.getvalue()


def tarred(**fields):
    info = tarfile.TarInfo("member")
    for name, value in fields.items():
        setattr(info, name, value)
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        archive.addfile(info)
    return stream.getvalue()


def bundle(code, version=0, method=0):
    head = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<4Q", 1, 62, len(code), 6) + b"gfx90a"
    if not version:
        return head + code
    packed = (zlib.compress, zstandard.compress)[method](head + code)
    layout = struct.Struct("<4sHHII8x" if version == 2 else "<4sHHQQ8x")
    return layout.pack(b"CCOB", version, method, layout.size + len(packed), 62 + len(code)) + packed


def binary(middle):
    return bytes(40) + middle + bytes(40)


def pyc(mtime):
    return b"\xcb\r\r\n" + struct.pack("<III", 0, mtime, 1) + b"code"


PAIRS = [
    (b"Mon Jan  5 10:00:01 2026", b"Tue Feb 10 11:00:01 2026", "time"),
    (b"v1.0.dev20260105", b"v1.0.dev20260106", "time"),
    (b"at 1767225600.5\n", b"at 1767225999.25\n", "time"),
    (b"-I/tmp/pip-a1_b/include", b"-I/tmp/pip-zzzzz/include", "path"),
    (b"{'a', 'b'}", b"{'b', 'a'}", "order"),
    (b"pid=17", b"pid=4242", "random"),
    (b"ccA8xQ2z.o", b"ccUvw3Jk.o", "random"),
    (b"one thing 1", b"another 2", "unknown"),
    (b"a\nb\n", b"a\nnew\nb\n", "unknown"),
    (b"", b"x", "unknown"),
    (binary(struct.pack("<I", NOW)), binary(struct.pack("<I", NOW - 90)), "time"),
    (binary(b"built 10:11:12"), binary(b"built 10:11:13"), "time"),
    (binary(b"\1\2\3\4"), binary(b"\3\4\1\2"), "order"),
    (binary(random.Random(1).randbytes(16)), binary(random.Random(2).randbytes(16)), "random"),
    (binary(b"\1"), binary(b"\2"), "unknown"),
    (zipped("a", "b"), zipped("b", "a"), "archive-member order"),
    (zipped("a"), zipped("a", year=2021), "archive-member time"),
    (zipped("m.pyc", data=pyc(1)), zipped("m.pyc", data=pyc(2)), "archive-member bytecode time"),
    (lzma.compress(tarred(mtime=1)), lzma.compress(tarred(mtime=2)), "archive-member time"),
    (tarred(uid=1), tarred(uid=2), "archive-member"),
    (gzip.compress(b"/a/b/c", mtime=0), gzip.compress(b"/a/b/d", mtime=0), "path"),
    (
        bundle(b"") + bytes(9) + bundle(b"1"),
        bundle(b"") + bytes(9) + bundle(b"7"),
        "gpu-code random",
    ),
    (bundle(b"/tmp/a/k", 2, 0), bundle(b"/tmp/b/k", 2, 0), "gpu-code path"),
    (bundle(b"/tmp/a/k", 3, 1), bundle(b"/tmp/b/k", 3, 1), "gpu-code path"),
    (b"\x50\xed\x55\xba\1", b"\x50\xed\x55\xba\2", "gpu-code"),
    (b"x\n" * 3_000_000 + b"12:00:01", b"x\n" * 3_000_000 + b"12:00:02", "time"),
]


@pytest.mark.parametrize(("old", "new", "causes"), PAIRS, ids=range(len(PAIRS)))
def test_the_likeliest_cause_comes_first(old, new, causes):
    assert " ".join(compare("file", old, new)[0].causes) == causes


def test_many_findings_of_one_kind_do_not_hide_another():
    old, new = (b"pid %d\n" % n + b"".join(b"%d\n" % (n + k) for k in range(30)) for n in (1, 99))
    found = compare("file", old + b"/tmp/a", new + b"/tmp/b")
    assert [finding.causes for finding in found[:2]] == [("random",), ("path",)]


@settings(derandomize=True, database=None, max_examples=150, deadline=None)
@given(st.sampled_from([old for old, _, _ in PAIRS[:-1]] + [b"\x7fELF", b"!<arch>\n"]), st.data())
def test_any_two_files_that_differ_give_a_finding(start, data):
    cut = data.draw(st.integers(0, min(len(start), 600)))
    old, new = data.draw(st.lists(st.binary(max_size=80), min_size=2, max_size=2, unique=True))
    assert compare("file.pyc", start[:cut] + old + start[cut:], start[:cut] + new + start[cut:])
