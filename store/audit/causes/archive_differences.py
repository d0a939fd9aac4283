"""Find why two ar, zip or tar archives, or two compressed files, differ."""

import io
import os
import tarfile
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from store.audit.causes.kinds_of_cause import (
    MOST_FINDINGS,
    Cause,
    Data,
    Finding,
    Inspect,
    best,
    inside,
)
from store.audit.causes.text_differences import by_unique_name, compare_lists
from store.base import ar_archives
from store.fetch.compression import decompressed

_MOST_UNPACKED = 256 << 20
_GZIP = b"\x1f\x8b\x08"
COMPRESSIONS = (_GZIP, b"BZh", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd")


class Member(NamedTuple):
    name: str
    facts: dict[str, str]
    read: Callable[[], bytes]


Reader = Callable[[Data], Iterator[Member]]


def reader_of(data: Data) -> Reader | None:
    if data[:8] == ar_archives.MAGIC:
        return _ar
    if data[:4] == b"PK\x03\x04":
        return _zip
    return _tar if data[257:262] == b"ustar" else None


def compare_archives(read: Reader, old: Data, new: Data, inspect: Inspect) -> list[Finding]:
    ours, theirs = (by_unique_name((m.name, m) for m in read(data)) for data in (old, new))
    names = compare_lists(list(map(os.fsencode, ours)), list(map(os.fsencode, theirs)))
    findings = inside("archive-member", "list of members", names)
    for name in filter(theirs.__contains__, ours):
        before, after, found = ours[name], theirs[name], []
        for fact, value in before.facts.items():
            if value != after.facts[fact]:
                cause: Cause = "time" if fact == "time" else "unknown"
                found.append(Finding((cause,), (f"its {fact}",), value, after.facts[fact]))
        if (a := before.read()) != (b := after.read()):
            found += inspect(name, a, b)
        findings += inside("archive-member", f"member {name}", found)
        if len(findings) >= 8 * MOST_FINDINGS:
            break
    return best(findings)


def compare_compressed(
    magic: bytes, name: str, old: Data, new: Data, inspect: Inspect
) -> list[Finding]:
    findings = []
    if magic == _GZIP and old[4:8] != new[4:8]:
        times = (_time(int.from_bytes(data[4:8], "little")) for data in (old, new))
        findings.append(Finding(("time",), ("gzip header",), *times))
    before, after = (decompressed(io.BytesIO(d)).read(_MOST_UNPACKED) for d in (old, new))
    if before != after:
        findings += inspect(os.path.splitext(name)[0], before, after)
    return findings


def _ar(data: Data) -> Iterator[Member]:
    long_names = b""
    for entry in ar_archives.entries(lambda count, at: data[at : at + count]):
        header, start, size = entry.header, entry.start, entry.size
        if (name := header[:16].rstrip()) == b"//":
            long_names = data[start : start + size]
            continue
        if name[:1] == b"/" and name[1:].isdigit():
            name = long_names[int(name[1:]) :].partition(b"\n")[0]
        facts = {
            "time": _time(int(header[16:28].strip() or 0)),
            "owner": b":".join(header[28:40].split()).decode(),
            "mode": header[40:48].strip().decode(),
        }
        # The symbol index is derived from the members, so only its header is compared.
        is_index = name in (b"/", b"/SYM64/")
        part = slice(start, start if is_index else start + size)
        title = "(index)" if is_index else os.fsdecode(name.removesuffix(b"/"))
        yield Member(title, facts, partial(_cut, data, part))


def _zip(data: Data) -> Iterator[Member]:
    archive = zipfile.ZipFile(io.BytesIO(data))

    def read(info: zipfile.ZipInfo) -> bytes:
        return archive.open(info).read(_MOST_UNPACKED)

    for info in archive.infolist():
        stamp = "{}-{:02}-{:02} {:02}:{:02}:{:02}".format(*info.date_time)
        facts = {"time": stamp, "mode": f"{info.external_attr >> 16:o}", "extra": info.extra.hex()}
        yield Member(info.filename, facts, partial(read, info))


def _tar(data: Data) -> Iterator[Member]:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        members = archive.getmembers()
    for info in members:
        stamps = (info.pax_headers.get(key) for key in ("mtime", "atime", "ctime"))
        facts = {
            "time": " ".join([_time(info.mtime), *filter(None, stamps)]),
            "owner": f"{info.uid}:{info.gid} {info.uname}:{info.gname}",
            "mode": f"{info.mode:o}",
            "link": info.linkname,
        }
        part = slice(info.offset_data, info.offset_data + info.size)
        yield Member(info.name, facts, partial(_cut, data, part))


def _cut(data: Data, part: slice) -> bytes:
    return data[part]


def _time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))
