"""The LMDB index: quick answers that the manifests could give slowly."""

import contextlib
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import lmdb
import msgspec

from store.disk import locked, remove_tree
from store.errors import StoreError, newer_format
from store.objects.manifest import Manifest, Provenance
from store.objects.path import list_paths

FORMAT = 1
_T = TypeVar("_T")
_HEADROOM = 64 << 20


class Index:
    """Open only for the length of one call, under a lock of our own.

    So a fork or a killed reader leaves nothing behind, and no writable mapping is needed.
    An index that is missing or damaged is made again from the manifests.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._folder = f"{root}/.store/index"
        self._file = f"{self._folder}/data.mdb"

    def record(self, manifest: Manifest) -> None:
        self._use(lambda transaction: _put(transaction, manifest), write=True)

    def built_with(self, build_key: str) -> list[str]:
        """Paths that were made from the same inputs. They may have been collected since."""
        prefix = f"build/{build_key}/".encode()

        def scan(transaction: Any) -> list[str]:
            cursor, paths = transaction.cursor(), []
            for key, value in cursor if cursor.set_range(prefix) else ():
                if not key.startswith(prefix):
                    break
                paths.append(value.decode())
            return paths

        return self._use(scan)

    def last_build(self, platform: str, name: str) -> Provenance | None:
        """What making this package cost the last time."""

        def read(transaction: Any) -> Provenance | None:
            data = transaction.get(f"last/{platform}/{name}".encode())
            return msgspec.msgpack.decode(data, type=Provenance) if data else None

        return self._use(read)

    def rebuild(self) -> None:
        with locked(f"{self._root}/.store/locks/index"):
            self._rebuild()

    def _use(self, action: Callable[[Any], _T], write: bool = False) -> _T:
        with locked(f"{self._root}/.store/locks/index"):
            with contextlib.suppress(lmdb.Error, msgspec.DecodeError, ValueError):
                if os.path.exists(self._file) and os.path.getsize(self._file):
                    return self._transact(action, write)
            try:
                self._rebuild()
                return self._transact(action, write)
            except lmdb.Error as error:
                raise StoreError(
                    "index",
                    f"cannot use the index in {self._folder}: {error}",
                    "free some space, or set STORE_ROOT to a file system that allows mmap",
                ) from None

    def _transact(self, action: Callable[[Any], _T], write: bool, spare: int = 0) -> _T:
        size = os.path.getsize(self._file) if os.path.exists(self._file) else 0
        map_size = 2 * size + spare + _HEADROOM
        with lmdb.open(self._folder, map_size=map_size, lock=False) as database:
            # Reading past the end of a mapped file would kill the process.
            if size and (database.info()["last_pgno"] + 1) * os.sysconf("SC_PAGESIZE") > size:
                raise ValueError("the index is cut short")
            with database.begin(write=write) as transaction:
                stated = transaction.get(b"format", b"" if size else b"0")
                if (found := int(stated)) > FORMAT:
                    raise newer_format(self._folder, "index", found, FORMAT)
                return action(transaction)

    def _rebuild(self) -> None:
        manifests = sorted(_readable(self._root), key=lambda m: m.provenance.finished)

        def fill(transaction: Any) -> None:
            transaction.put(b"format", b"%d" % FORMAT)
            for manifest in manifests:
                _put(transaction, manifest)

        remove_tree(self._folder)
        self._transact(fill, write=True, spare=4096 * len(manifests))


def _readable(root: str) -> Iterable[Manifest]:
    for path in list_paths(root):
        with contextlib.suppress(StoreError):
            yield path.manifest


def _put(transaction: Any, manifest: Manifest) -> None:
    if manifest.build_key:
        key = f"build/{manifest.build_key}/{manifest.id}"
        transaction.put(key.encode(), manifest.path.encode())
    key = f"last/{manifest.derivation.platform.name}/{manifest.derivation.name}"
    transaction.put(key.encode(), msgspec.msgpack.encode(manifest.provenance))
