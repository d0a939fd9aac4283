"""The store's LMDB index of past builds' inputs and costs. It can be rebuilt from the manifests."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import lmdb
import msgspec

from derivations.file_hashing import file_digest
from store.base.disk import file_system_of, remove_tree, write_new
from store.base.file_locks import locked
from store.base.files_with_format_version import read_if_undamaged
from store.base.untrusted_directories import is_real_directory
from store.errors import StoreError
from store.objects.manifest import Manifest, Provenance
from store.objects.store_path import list_paths

FORMAT = 1
_T = TypeVar("_T")
_HEADROOM = 64 << 20
# A child that was forked while LMDB had the file open could never open it, so a fork waits.
_OPEN = threading.Lock()
os.register_at_fork(
    before=_OPEN.acquire, after_in_parent=_OPEN.release, after_in_child=_OPEN.release
)


class _State(msgspec.Struct):
    format: int
    blake3: str


class Index:
    """The store's index. It is opened for each call, under a lock of our own, and closed again.

    So a fork or a killed reader leaves nothing behind, and no writable mapping is needed. An index
    that is missing or damaged is made again from the manifests. LMDB trusts its file, and a wrong
    page can kill the process, so the file's digest is kept beside it and checked first.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._directory = f"{root}/.store/index"
        self._file = f"{self._directory}/data.mdb"
        self._state = f"{self._directory}/state.json"

    def record(self, *manifests: Manifest) -> None:
        self._use(lambda transaction: _put_all(transaction, manifests), write=True)

    def built_with(self, build_key: str) -> list[str]:
        """Return the store paths built from inputs with this digest. gc may have removed some."""
        prefix = f"build/{build_key}/".encode()

        def scan(transaction: Any) -> list[str]:
            cursor, paths = transaction.cursor(), []
            if not cursor.set_range(prefix):
                return []
            for key, value in cursor:
                if not key.startswith(prefix):
                    break
                paths.append(value.decode())
            return paths

        return self._use(scan)

    def last_build(self, platform: str, name: str) -> Provenance | None:
        """Return the record of this package's last build, which has its time and memory."""

        def read(transaction: Any) -> Provenance | None:
            data = transaction.get(f"last/{platform}/{name}".encode())
            return msgspec.msgpack.decode(data, type=Provenance) if data else None

        return self._use(read)

    def rebuild(self) -> None:
        self._use(lambda transaction: None, afresh=True)

    def _use(self, action: Callable[[Any], _T], write: bool = False, afresh: bool = False) -> _T:
        with locked(f"{self._root}/.store/locks/index"):
            try:
                if not self._is_sound() or afresh:
                    self._rebuild()
                return self._transact(action, write)
            except lmdb.Error as error:
                raise StoreError(
                    "index",
                    f"cannot use the index in {self._directory}, on a file system of the type "
                    f"{file_system_of(self._root)}: {error}",
                    "free some space, or set STORE_ROOT to a file system that allows mmap",
                ) from None

    def _is_sound(self) -> bool:
        try:
            state = read_if_undamaged(self._state, _State, "index", FORMAT)
            return state is not None and state.blake3 == file_digest(self._file)
        except OSError:
            return False

    def _transact(self, action: Callable[[Any], _T], write: bool, extra: int = 0) -> _T:
        size = os.path.getsize(self._file) if os.path.exists(self._file) else 0
        map_size = 2 * size + extra + _HEADROOM
        # No sync, since the digest also shows what a power cut has torn.
        with (
            _OPEN,
            lmdb.open(
                os.fsencode(self._directory), map_size=map_size, lock=False, sync=False
            ) as database,
            database.begin(write=write) as transaction,
        ):
            result = action(transaction)
        if write:
            write_new(self._state, msgspec.json.encode(_State(FORMAT, file_digest(self._file))))
        return result

    def _rebuild(self) -> None:
        manifests = sorted(_readable(self._root), key=lambda m: m.provenance.finished)
        for file in (
            (self._state, self._file) if is_real_directory(self._directory) else [self._directory]
        ):
            remove_tree(file)
        extra = 4096 * len(manifests)
        self._transact(lambda transaction: _put_all(transaction, manifests), True, extra)


def _readable(root: str) -> Iterable[Manifest]:
    for path in list_paths(root):
        with contextlib.suppress(StoreError, OSError):
            yield path.manifest


def _put_all(transaction: Any, manifests: Iterable[Manifest]) -> None:
    for manifest in manifests:
        if manifest.build_key:
            key = f"build/{manifest.build_key}/{manifest.id}"
            transaction.put(key.encode(), manifest.path.encode())
        key = f"last/{manifest.derivation.platform.name}/{manifest.derivation.name}"
        transaction.put(key.encode(), msgspec.msgpack.encode(manifest.provenance))
