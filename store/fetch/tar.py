"""Read a tar stream to its end, several times faster than tarfile. The format is in tar(5)."""

import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, Protocol

MAX_HEADER = 16 << 20
_BLOCK = 512
# Small enough to stay in a core's own cache between inflating, writing and hashing.
CHUNK = 1 << 18
_END_MARK = bytes(_BLOCK)
# Headers that describe the next member: GNU's long name and long link, and pax's records.
_LONG = {b"L": b"path", b"K": b"linkpath"}
_PAX = (b"x", b"X", b"g")
_MAX_EXTENSIONS = 100
_KINDS = {b"0": "file", b"\0": "file", b"7": "file", b"1": "copy", b"2": "link", b"5": "dir"}
# GNU's directory with a list of its files, and its name for the whole archive.
_LISTED_DIRECTORY, _VOLUME_LABEL = b"D", b"V"


class Readable(Protocol):
    def read(self, size: int, /) -> bytes | memoryview: ...


class Member(NamedTuple):
    """A member of a tar file. `kind` is file, dir, link, copy (a hard link) or special."""

    name: str
    kind: str
    target: str
    size: int
    executable: bool
    content: Readable
    # When it was last changed, in seconds.
    time: float


def members(stream: IO[bytes], on_padding: Callable[[int], None]) -> Iterator[Member]:
    """Yield each member. Read its content before taking the next. Raises tarfile.TarError.

    `on_padding` is given the number of bytes that have followed the end mark so far.
    """
    source = _Source(stream)
    while found := _next_header(source):
        header, records, raw = found
        flag, size = header[156:157], _number(header[124:136])
        if flag == b"S" or any(key.startswith(b"GNU.sparse.") for key in records):
            yield from _sparse(source, raw)
            continue
        name = _text(header[:100])
        if header[345] and header[257:263] == b"ustar\0":
            name = _text(header[345:500]) + b"/" + name
        name = records.get(b"path", name)
        kind = _KINDS.get(flag, "special")
        if b"size" in records:
            size = _number(records[b"size"], 10)
        size = source.left = size if kind in ("file", "special") else 0
        if flag == _LISTED_DIRECTORY or (kind == "file" and name.endswith(b"/")):
            kind = "dir"
        target = records.get(b"linkpath") or _text(header[157:257])
        executable = bool(_number(header[100:108]) & 0o100)
        if flag != _VOLUME_LABEL:
            time = _time(header, records)
            yield Member(_decode(name), kind, _decode(target), size, executable, source, time)
        source.skip(source.left + -size % _BLOCK)
    _read_to_end(source, on_padding)


class _Source:
    """Buffers a tar stream. `read` gives only the current member, of which `left` bytes remain."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._chunk, self._at = stream, memoryview(b""), 0
        self.left = 0

    def some(self, most: int) -> memoryview:
        """Return up to `most` bytes, and none only at the end of the stream."""
        if self._at == len(self._chunk):
            self._chunk, self._at = memoryview(self._stream.read(CHUNK)), 0
        piece = self._chunk[self._at : self._at + most]
        self._at += len(piece)
        return piece

    def take(self, size: int) -> bytes:
        if size > MAX_HEADER:
            raise tarfile.ReadError(f"a header is over {MAX_HEADER >> 20} MiB")
        data = bytes(self.some(size))
        while len(data) < size:
            data += self._required(size - len(data))
        return data

    def skip(self, size: int) -> None:
        while size > 0:
            size -= len(self._required(size))

    def read(self, size: int) -> bytes | memoryview:
        piece = self._required(min(size, self.left)) if self.left else b""
        self.left -= len(piece)
        return piece

    def _required(self, most: int) -> memoryview:
        if not (piece := self.some(most)):
            raise tarfile.ReadError("it is cut short")
        return piece


def _next_header(source: _Source) -> tuple[bytes, dict[bytes, bytes], bytes] | None:
    """Return the next header, its extension records and the raw bytes of both; None at the end."""
    records: dict[bytes, bytes] = {}
    raw = b""
    for _ in range(_MAX_EXTENSIONS):
        if (header := source.take(_BLOCK)) == _END_MARK:
            if records:
                raise tarfile.ReadError("it is cut short")
            return None
        _check_sum(header)
        raw += header
        if (flag := header[156:157]) not in _LONG and flag not in _PAX:
            return header, records, raw
        size = _number(header[124:136])
        raw += (data := source.take(size + -size % _BLOCK))
        if len(raw) > MAX_HEADER:
            raise tarfile.ReadError(f"a header is over {MAX_HEADER >> 20} MiB")
        if flag in _LONG:
            records[_LONG[flag]] = _text(data[:size])
        elif flag != b"g":
            records.update(_pax_records(data[:size]))
    raise tarfile.ReadError("a member has too many headers")


def _check_sum(header: bytes) -> None:
    # The low half of Adler-32 is the sum of up to 256 bytes, and far quicker than `sum`.
    halves = zlib.adler32(header[:256], 0) & 0xFFFF, zlib.adler32(header[256:], 0) & 0xFFFF
    total, stated = sum(halves) - sum(header[148:156]) + 8 * ord(" "), _number(header[148:156])
    # Some old versions of tar added signed bytes.
    if stated != total and stated != total - 256 * sum(byte > 127 for byte in header):
        raise tarfile.ReadError("a header has a bad checksum")


def _pax_records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the key and value of each `LENGTH KEY=VALUE` line of a pax header."""
    at = 0
    while at < len(data) and data[at]:
        digits = data[at : at + 20].partition(b" ")[0]
        end = at + _number(digits, 10)
        key, equals, value = data[at + len(digits) + 1 : end].partition(b"=")
        if end > len(data) or not equals or not value.endswith(b"\n"):
            raise tarfile.ReadError("a pax header is not valid")
        yield key, value[:-1]
        at = end


def _number(field: bytes, base: int = 8) -> int:
    if field[:1] == b"\x80":
        return int.from_bytes(field[1:])
    try:
        if (number := int(_text(field).strip() or b"0", base)) >= 0:
            return number
    except ValueError:
        pass
    raise tarfile.ReadError("a header is not valid")


def _time(header: bytes, records: dict[bytes, bytes]) -> float:
    """Return a member's time, or 0 if it is not valid or lies before 1970."""
    try:
        return max(0, float(records[b"mtime"])) if b"mtime" in records else _number(header[136:148])
    except (ValueError, tarfile.ReadError):
        return 0


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _decode(name: bytes) -> str:
    return name.decode(tarfile.ENCODING, "surrogateescape")


def _sparse(source: _Source, headers: bytes) -> Iterator[Member]:
    """Yield one sparse member. Those are rare and come in four formats, so tarfile reads them."""
    stream: Any = _Replay(source, headers)
    try:
        tar = tarfile.TarFile(fileobj=stream, errors="surrogateescape")
        info = tar.next()
    except (ValueError, IndexError) as error:
        raise tarfile.ReadError(f"a sparse file's map is not valid: {error}") from None
    if not (info and info.isreg() and (content := tar.extractfile(info))):
        raise tarfile.ReadError("a sparse member is no file")
    # In format 0.1 a long name has a `path` record too, with a made-up name that tarfile prefers.
    name = info.pax_headers.get("GNU.sparse.name", info.name)
    yield Member(name, "file", "", info.size, bool(info.mode & 0o100), content, info.mtime)
    stream.seek(tar.offset)


class _Replay:
    """A file object that reads `headers` and then the rest of `source`. It seeks only forward."""

    def __init__(self, source: _Source, headers: bytes) -> None:
        self._source, self._headers, self._at = source, headers, 0

    def read(self, size: int) -> bytes:
        data = self._headers[self._at : self._at + size]
        self._at += size
        return data + self._source.take(size - len(data))

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int) -> None:
        if offset < self._at:
            raise tarfile.ReadError("its members overlap")
        self._source.skip(offset - max(self._at, len(self._headers)))
        self._at = offset


def _read_to_end(source: _Source, on_padding: Callable[[int], None]) -> None:
    """Read all that follows the end mark, so that the decompressor verifies its final checksum."""
    hidden, size = any(source.some(_BLOCK)), 0
    while not hidden and (chunk := source.some(CHUNK)):
        on_padding(size := size + len(chunk))
        # Old versions of tar pad with junk, so only another header counts.
        hidden = b"ustar" in bytes(chunk)
    if hidden:
        raise tarfile.ReadError("there are members after its end mark")
