"""Keep small facts that took a download or a solver to learn, beside the cached downloads."""

import contextlib
import glob
import os
from functools import cache
from typing import TypeVar

import msgspec
from blake3 import blake3

from store import __version__
from store.base import disk
from store.context import Context
from store.fetch.downloads import downloads_for, note_use

_T = TypeVar("_T")


def read_note(context: Context, key: object, kind: type[_T]) -> _T | None:
    """Return what `write_note` kept under `key`, or None if that is absent or damaged."""
    with contextlib.suppress(OSError, msgspec.DecodeError), open(_file(context, key), "rb") as file:
        # A group may share the cache, and no digest in a lock file vouches for a note.
        if os.fstat(file.fileno()).st_uid == os.geteuid():
            note_use(file.name)
            digest, data = file.read(32), file.read()
            if blake3(data).digest() == digest:
                return msgspec.msgpack.decode(data, type=kind)
    return None


def write_note(context: Context, key: object, value: object) -> None:
    """Keep `value` for this user and release, if the cache can be written. gc may remove it.

    `key` must hold all that the value follows from. Both are anything that msgspec can encode.
    """
    data, file = msgspec.msgpack.encode(value), _file(context, key)
    # No sync and no rename are needed, as the digest shows a file that is not whole.
    with contextlib.suppress(OSError):
        disk.remove_tree(file)
        with disk.opened(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
            disk.write_at(descriptor, blake3(data).digest() + data, 0)


def _file(context: Context, key: object) -> str:
    name = blake3(msgspec.msgpack.encode([_code_digest(), os.geteuid(), key])).hexdigest()
    return f"{downloads_for(context).directory}/{name}.note"


@cache
def _code_digest() -> str:
    """Return a digest of the code that writes notes, which may change between two releases."""
    directory, digest = os.path.dirname(__file__), blake3(__version__.encode())
    for name in sorted(glob.glob("**/*.py", root_dir=directory, recursive=True)):
        digest.update(disk.read_bytes(f"{directory}/{name}"))
    return digest.hexdigest()
