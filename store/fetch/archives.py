"""Unpack tar and zip files safely: nothing is written outside the directory or through a link."""

import contextlib
import errno
import gzip
import io
import lzma
import os
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

import zstandard
from isal import isal_zlib

from store.base.disk import copy_file, creating, write_at
from store.errors import StoreError
from store.fetch.compression import decompressed
from store.fetch.tar import CHUNK, Readable, members
from store.objects.file_digest_cache import ScannedFiles, StreamScanner

MAX_ENTRIES = 2_000_000
MAX_BYTES = 200 << 30
MAX_DEPTH = 100
# The `create_system` of a zip member from Unix. On other systems, a backslash separates names.
_UNIX = 3
# What the inflater leaves of its input is copied, so it gets less than it may give.
_PACKED_CHUNK = CHUNK // 4
_DAMAGE: Any = (
    *(tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, zstandard.ZstdError),
    *(gzip.BadGzipFile, EOFError, NotImplementedError, UnicodeError, isal_zlib.error),
)


class Unpacker:
    """Writes an archive's members into a new directory, and refuses unsafe names and huge sizes.

    With `scanned`, each file is scanned as it is written, and gets the mode of a stored file.
    """

    def __init__(self, directory: str, label: str, scanned: ScannedFiles | None = None) -> None:
        os.mkdir(directory)
        self.directory = directory
        self._label = label
        self._scanned = scanned
        self._kinds = {"": "dir"}
        self._bytes = self._entries = 0
        # For each file, a value that sorts as the time at which the archive says it was changed.
        self.times: dict[str, tuple[float, ...]] = {}

    def add_directory(self, name: str) -> None:
        if self._kinds.get(path := self._clean(name)) != "dir":
            self._create(path, "dir", os.mkdir)
        else:
            self._count(entries=1)

    def add_link(self, name: str, text: str) -> None:
        if not text or "\0" in text:
            raise self.refuse(f"the link {name!r} has no usable target")
        self._create(self._clean(name), "link", lambda target: os.symlink(text, target))

    def add_file(self, name: str, stream: Readable, executable: bool) -> None:
        def write(target: str) -> None:
            scanner, size = StreamScanner() if self._scanned else None, 0
            mode = 0o555 if executable else 0o444
            with creating(target, mode if scanner else mode | 0o200) as file:
                while chunk := stream.read(CHUNK):
                    self._count(len(chunk))
                    write_at(file, chunk, size)
                    size += len(chunk)
                    if scanner:
                        scanner.update(chunk)
            if self._scanned and scanner and (scan := scanner.result()):
                self._scanned.note(os.stat(target), scan)

        self._create(self._clean(name), "file", write)

    def add_copy(self, name: str, earlier: str) -> None:
        """Add a hard link as a copy of the member `earlier`, so that each can change alone."""
        if (kind := self._kinds.get(path := self._clean(earlier))) == "link":
            return self.add_link(name, os.readlink(f"{self.directory}/{path}"))
        if kind != "file":
            raise self.refuse(f"{name!r} is a hard link to {earlier!r}, which is no file in it")
        source = f"{self.directory}/{path}"
        status = os.stat(source)
        self._count(status.st_size)
        if (own := self._clean(name)) != path:
            self._create(own, "file", lambda target: copy_file(source, target, status.st_mode))

    def note_time(self, name: str, *time: float) -> None:
        self.times[self._clean(name)] = time

    def expect(self, size: int, entries: int = 1) -> None:
        """Raise StoreError if `size` more bytes and `entries` more members would pass a limit."""
        if self._bytes + size > MAX_BYTES:
            raise self.refuse(f"it unpacks to over {MAX_BYTES >> 30} GiB")
        if self._entries + entries > MAX_ENTRIES:
            raise self.refuse(f"it has over {MAX_ENTRIES:,} entries")

    def refuse(self, cause: str) -> StoreError:
        return StoreError(
            "bad-archive", f"cannot unpack {self._label}: {cause}", "use another file"
        )

    def _count(self, size: int = 0, entries: int = 0) -> None:
        self.expect(size, entries)
        self._bytes += size
        self._entries += entries

    def _clean(self, name: str) -> str:
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if name.startswith("/") or ".." in parts or "\0" in name:
            raise self.refuse(f"the member {name!r} would lie outside its directory")
        if len(parts) > MAX_DEPTH:
            raise self.refuse(f"a member is over {MAX_DEPTH} directories deep")
        return "/".join(parts)

    def _create(self, path: str, kind: str, make: Callable[[str], None]) -> None:
        parent = path.rpartition("/")[0]
        if parent not in self._kinds:
            self._create(parent, "dir", os.mkdir)
        if self._kinds[parent] != "dir":
            raise self.refuse(f"the member {path!r} lies below {parent!r}, which is no directory")
        if self._kinds.get(path) == "dir":
            raise self.refuse(f"{path!r} is both a directory and a {kind}")
        self._count(entries=1)
        if path in self._kinds:
            os.unlink(f"{self.directory}/{path}")
        try:
            make(f"{self.directory}/{path}")
        except FileExistsError:
            twin = next((k for k in self._kinds if k.casefold() == path.casefold()), "another")
            raise self.refuse(f"this file system can't tell {path!r} from {twin!r}") from None
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            raise self.refuse(f"the name or link of {path[:200]!r} is too long") from None
        self._kinds[path] = kind


@contextlib.contextmanager
def unpacking(
    directory: str, label: str, scanned: ScannedFiles | None = None
) -> Iterator[Unpacker]:
    unpacker = Unpacker(directory, label, scanned)
    try:
        yield unpacker
    except _DAMAGE as error:
        raise unpacker.refuse(f"it is damaged or of another format ({error})") from None
    except OSError as error:
        # A wrong offset in a zip file makes a seek fail.
        if error.errno in (None, errno.EINVAL):
            raise unpacker.refuse(f"it is damaged ({error})") from None
        raise
    if scanned:
        scanned.settle(directory)


def unpack(
    archive: str, directory: str, label: str, scanned: ScannedFiles | None = None
) -> dict[str, tuple[float, ...]]:
    """Unpack a tar or zip file into a new directory, and return `Unpacker.times`.

    The format is detected from the content.
    """
    with unpacking(directory, label, scanned) as unpacker, open(archive, "rb") as file:
        if file.peek(2)[:2] == b"PK" and zipfile.is_zipfile(archive):
            _unpack_zip(file, unpacker)
        else:
            unpack_tar(file, unpacker)
    return unpacker.times


def unpack_tar(stream: IO[bytes], unpacker: Unpacker) -> None:
    for member in members(decompressed(stream), lambda size: unpacker.expect(size, entries=0)):
        if member.kind == "file":
            unpacker.expect(member.size)
            unpacker.add_file(member.name, member.content, member.executable)
            unpacker.note_time(member.name, member.time)
        elif member.kind == "dir":
            unpacker.add_directory(member.name)
        elif member.kind == "link":
            unpacker.add_link(member.name, member.target)
        elif member.kind == "copy":
            unpacker.add_copy(member.name, member.target)
            unpacker.note_time(member.name, member.time)
        else:
            raise unpacker.refuse(f"the member {member.name!r} is a device or a pipe")


class _Zip(zipfile.ZipFile):
    """A zip file reader that inflates with ISA-L, in half the time that zlib takes."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._stream = file

    def open(self, name: Any, *arguments: Any, **options: Any) -> IO[bytes]:
        member = name if isinstance(name, zipfile.ZipInfo) else self.getinfo(name)
        if member.compress_type != zipfile.ZIP_DEFLATED:
            return super().open(member, *arguments, **options)
        return cast(IO[bytes], _Inflated(self._stream, member))


class _Inflated(io.BufferedIOBase):
    """The content of a deflated member of a zip file. Its size and checksum are checked."""

    def __init__(self, file: IO[bytes], member: zipfile.ZipInfo) -> None:
        # The member's own header ends with the lengths of its name and of its extra field.
        file.seek(member.header_offset + 26)
        self._at = member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
        self._end = self._at + member.compress_size
        self._file, self._member = file, member
        self._inflater = isal_zlib.decompressobj(-15)
        self._size = self._crc = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        parts, left = [], self._member.file_size + 1 if size is None or size < 0 else size
        while left and not self._inflater.eof:
            if not (packed := self._inflater.unconsumed_tail):
                self._file.seek(self._at)
                packed = self._file.read(min(_PACKED_CHUNK, self._end - self._at))
                self._at += len(packed)
            parts.append(part := self._inflater.decompress(packed, left))
            if not (part or packed):
                break
            left -= len(part)
        data = b"".join(parts)
        self._size, self._crc = self._size + len(data), isal_zlib.crc32(data, self._crc)
        stated = self._member.file_size, self._member.CRC
        if self._size > stated[0] or (left and (self._size, self._crc) != stated):
            raise zipfile.BadZipFile(f"bad size or CRC-32 for {self._member.filename!r}")
        return data


def _stated_count(file: IO[bytes]) -> int:
    """Return the number of members that the end record of a zip file states."""
    # A comment may follow the record's 22 bytes. zip64's record and its locator stand before them.
    file.seek(max(0, file.seek(0, os.SEEK_END) - (76 + 22 + 0xFFFF)))
    tail = file.read()
    end = tail.rfind(b"PK\5\6", 0, len(tail) - 18)
    if end >= 76 and tail.startswith(b"PK\6\6", end - 76):
        return int.from_bytes(tail[end - 44 : end - 36], "little")
    return int.from_bytes(tail[end + 10 : end + 12], "little")


def _unicode_name(member: zipfile.ZipInfo) -> str:
    """Return a member's name, from its Unicode Path field if it has one, as Python 3.12 does."""
    extra = member.extra
    while len(extra) >= 4:
        kind, length = struct.unpack("<HH", extra[:4])
        field, extra = extra[4 : 4 + length], extra[4 + length :]
        if kind == 0x7075 and field[5:]:
            plain = member.orig_filename.encode("utf-8" if member.flag_bits & 0x800 else "cp437")
            if field[:5] == struct.pack("<BI", 1, zlib.crc32(plain)):
                return field[5:].decode().partition("\0")[0]
    return member.filename


@contextlib.contextmanager
def open_zip(file: IO[bytes], unpacker: Unpacker) -> Iterator[zipfile.ZipFile]:
    """Open a zip file. Raises BadZipFile if its central directory disagrees with its members."""
    with _Zip(file) as archive:
        members = archive.infolist()
        unpacker.expect(sum(member.file_size for member in members), len(members))
        # Without zip64, the count wraps or stops at 16 bits.
        count = _stated_count(file)
        if count not in (len(members), len(members) & 0xFFFF, min(len(members), 0xFFFF)):
            raise zipfile.BadZipFile(f"it lists {len(members)} of its {count} members")
        # A truncated file may end with a member that is a zip file itself, and so seem whole.
        # A whole file's first member is at offset 0, or at 4 after the marker of a split archive.
        if min((member.header_offset for member in members), default=file.tell()) > 4:
            raise zipfile.BadZipFile("it is empty or cut short")
        for member in members:
            if member.flag_bits & 1:
                raise unpacker.refuse(f"the member {member.filename!r} is encrypted")
            # Compares the name with that in the member's own header.
            zipfile.ZipFile.open(archive, member).close()
            member.filename = _unicode_name(member)
        yield archive


def _unpack_zip(file: IO[bytes], unpacker: Unpacker) -> None:
    with open_zip(file, unpacker) as archive:
        members = archive.infolist()
        has_slashes = any("/" in member.filename for member in members)
        for member in members:
            name, mode = member.filename, member.external_attr >> 16
            if member.create_system != _UNIX or not has_slashes:
                name = name.replace("\\", "/")
            with archive.open(member) as content:
                if name.endswith("/"):
                    unpacker.add_directory(name)
                elif stat.S_ISLNK(mode):
                    unpacker.add_link(name, os.fsdecode(content.read(4096)))
                else:
                    unpacker.add_file(name, content, bool(mode & 0o100))
                    unpacker.note_time(name, *member.date_time)
