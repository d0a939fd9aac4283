"""Read and write small JSON or msgpack files that carry a format number."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from store.base import disk
from store.errors import StoreError, newer_format

_T = TypeVar("_T")


class Header(msgspec.Struct):
    """Only the format number of a file. It is read first, as a newer format may not decode."""

    format: int


def decode_record(
    data: bytes,
    kind: type[_T],
    file: str,
    what: str,
    known: int,
    hint: str,
    decode: Callable[..., Any] = msgspec.json.decode,
) -> _T:
    """Decode the bytes of `file` as the struct `kind`. Errors call it `what`.

    Raises StoreError if it is damaged, or if its format number is above `known`.
    """
    try:
        if (found := decode(data, type=Header).format) > known:
            raise newer_format(file, what, found, known)
        record: _T = decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise StoreError("damaged", f"{file} is damaged: {error}", hint) from None
    return record


def read_record(file: str, kind: type[_T], what: str, known: int, hint: str) -> _T | None:
    """Read the JSON `file` as `kind`, or return None if it is absent. See `decode_record`."""
    try:
        return decode_record(disk.read_bytes(file), kind, file, what, known, hint)
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_if_undamaged(file: str, kind: type[_T], what: str, known: int) -> _T | None:
    """Read the JSON `file` as `kind`, or return None if it is absent or damaged."""
    try:
        return read_record(file, kind, what, known, "")
    except StoreError as error:
        if error.reason != "damaged":
            raise
        return None


def encode_record(record: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"


def write_record(file: str, record: msgspec.Struct) -> None:
    os.makedirs(os.path.dirname(file), exist_ok=True)
    disk.clear_partials(os.path.dirname(file))
    disk.write_atomically(file, encode_record(record))
    disk.sync_directory(os.path.dirname(file))
