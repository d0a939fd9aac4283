"""Remember the digests and sites of the files that a build works on, so that each is read once."""

import mmap
import os
import time
from collections.abc import Mapping

import msgspec
from blake3 import blake3

from derivations.file_hashing import map_files
from derivations.file_tree import Entry, Kind, Site
from store.base import disk
from store.objects.embedded_prefixes import Content, find_sites, may_hold_sites
from store.objects.hard_link_pool import mode_of

# Stands for the import's own name in sites. One archive can be part of many imports.
OWN = "."
_PROGRAM_STARTS = (b"#!", b"\x7fELF")
_MAPPED_FROM = 1 << 20
# Longer than the texts that `may_hold_sites` seeks.
_OVERLAP = 256
# Reading this many bytes again takes longer than waiting for the file system's clock.
_WORTH_WAITING = 8 << 20
_TICK_SECONDS = 0.004


class Scan(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What reading a file has shown. `is_program` says that it is a script or an ELF file."""

    digest: str
    size: int
    is_program: bool = False
    sites: tuple[Site, ...] = ()
    binary: bool = False


class Member(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A directory, a link with its `target`, or a file with its `scan`."""

    kind: Kind
    target: str = ""
    scan: Scan | None = None

    def entry(self, imported_as: str = OWN) -> Entry:
        """Return its entry in the listing of the import `imported_as`, or with '' of a build."""
        if not (scan := self.scan):
            return Entry(self.kind, self.target)
        if not scan.sites:
            return Entry(self.kind, scan.digest, scan.size)
        sites = tuple(
            Site(site.offset, site.length, imported_as if site.package == OWN else site.package)
            for site in scan.sites
            if imported_as or site.package != OWN
        )
        return Entry(self.kind, scan.digest, scan.size, sites, scan.binary and bool(sites))


class StreamScanner:
    """Scans a file in pieces, as it is written."""

    def __init__(self) -> None:
        self._hasher = blake3()
        self._head = self._tail = b""
        self._size = 0
        self._may_hold_sites = False

    def update(self, piece: bytes | memoryview) -> None:
        self._hasher.update(piece)
        if self._size < 4:
            self._head += piece[:4]
        self._size += len(piece)
        text = self._tail + piece
        self._may_hold_sites = self._may_hold_sites or may_hold_sites(text)
        self._tail = text[-_OVERLAP:]

    def result(self) -> Scan | None:
        """Return None for the rare file that must be read whole, to find its sites."""
        if self._may_hold_sites:
            return None
        return Scan(self._hasher.hexdigest(), self._size, self._head.startswith(_PROGRAM_STARTS))


class ScannedFiles:
    """The scans of files on one file system. A file that has changed since is read again.

    As in git's index, a file is known by its inode and the time of its last change, which no
    program can set.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], Scan] = {}
        self._noted: dict[tuple[int, int], Scan] = {}

    def note(self, status: os.stat_result, scan: Scan) -> None:
        """Record the scan of the file with this `status`. It counts once `settle` is called."""
        self._noted[status.st_ino, status.st_ctime_ns] = scan

    def settle(self, directory: str) -> None:
        """Accept the noted scans. Call this before anything may change their files in `directory`.

        A file from the clock's present tick could change again unseen, so it is left out.
        """
        noted, self._noted = self._noted, {}
        now = disk.clock(directory)
        if (
            sum(scan.size for (_, changed), scan in noted.items() if changed >= now)
            > _WORTH_WAITING
        ):
            time.sleep(_TICK_SECONDS)
            now = disk.clock(directory)
        self._known |= {stamp: scan for stamp, scan in noted.items() if stamp[1] < now}

    def remember(self, directory: str, scans: Mapping[str, Scan]) -> None:
        """Record `scans`, which are those of the files with these names in `directory`."""
        for name, scan in scans.items():
            self.note(os.stat(f"{directory}/{name}"), scan)
        self.settle(directory)

    def known(self, status: os.stat_result) -> Scan | None:
        return self._known.get((status.st_ino, status.st_ctime_ns))

    def scan(self, file: str) -> Scan:
        return self.known(os.stat(file)) or _scan_file(file)

    def is_program(self, file: str) -> bool:
        """Whether `file` is a script or an ELF file."""
        if self._known and (scan := self.known(os.stat(file))):
            return scan.is_program
        return disk.read_head(file, 4).startswith(_PROGRAM_STARTS)


def finish_and_list(directory: str, scanned: ScannedFiles) -> dict[str, Member]:
    """List `directory`, sorted, and give its files their final mode and time in place."""
    members: dict[str, Member] = {}
    unknown: dict[str, int] = {}
    for found in disk.walk(directory):
        name = found.path[len(directory) + 1 :]
        if found.is_dir(follow_symlinks=False):
            members[name] = Member("dir")
        elif found.is_symlink():
            members[name] = Member("link", os.readlink(found.path))
        elif found.is_file():
            status = found.stat()
            kind: Kind = "exec" if status.st_mode & 0o100 else "file"
            disk.set_mode_and_time(found.path, status, mode_of(Entry(kind)))
            members[name] = Member(kind, "", scan := scanned.known(status))
            if not scan:
                unknown[name] = status.st_size
    scans = map_files(lambda n: _scan_file(f"{directory}/{n}"), list(unknown), unknown.__getitem__)
    for name, scan in zip(unknown, scans, strict=True):
        members[name] = Member(members[name].kind, "", scan)
    return {name: members[name] for name in sorted(members)}


def _scan_file(file: str) -> Scan:
    with open(file, "rb", buffering=0) as stream:
        if os.fstat(stream.fileno()).st_size < _MAPPED_FROM:
            return _scan(stream.readall())
        with mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as content:
            return _scan(content)


def _scan(content: Content) -> Scan:
    sites = find_sites(content, OWN)
    binary = bool(sites) and content.find(b"\0", 0) >= 0
    is_program = content[:4].startswith(_PROGRAM_STARTS)
    return Scan(blake3(content).hexdigest(), len(content), is_program, sites, binary)
