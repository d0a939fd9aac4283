"""Small JSON files that carry a format number."""

import os
from typing import TypeVar

import msgspec

from store import disk
from store.errors import StoreError, newer_format

_T = TypeVar("_T")


class Header(msgspec.Struct):
    """Read first, since the rest of a newer format may not decode."""

    format: int


def read_record(file: str, kind: type[_T], what: str, known: int, hint: str) -> _T | None:
    """None if there is no such file. `hint` says what to do if it is damaged."""
    try:
        data = disk.read_bytes(file)
        if (found := msgspec.json.decode(data, type=Header).format) > known:
            raise newer_format(file, what, found, known)
        return msgspec.json.decode(data, type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise StoreError("damaged", f"{file} is damaged: {error}", hint) from None


def encode_record(record: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"


def write_record(file: str, record: msgspec.Struct) -> None:
    os.makedirs(os.path.dirname(file), exist_ok=True)
    disk.clear_partials(os.path.dirname(file))
    disk.write_atomically(file, encode_record(record))
    disk.sync_folder(os.path.dirname(file))
