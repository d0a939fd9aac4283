"""Read and write a cache's objects by name, wherever they lie."""

import abc
import contextlib
import errno
import os
import re
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from derivations.errors import InputError
from store.base import disk
from store.base.directory_kinds import require_kind
from store.base.units import size_text
from store.cache.errors import damaged, down, missing

# The first byte, and the one after the last.
Span = tuple[int, int]
_ATTEMPTS = 10


class DeniedError(Exception):
    """A server has answered 403."""


class Transport(abc.ABC):
    """Safe to use from many threads. `label` is the cache's address without credentials."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.bytes_sent = self.bytes_received = self.requests = 0
        # Whether to ask proxies for a fresh copy.
        self.fresh = False
        self._mutex = threading.Lock()
        self._is_admitted = False

    def read(self, name: str, limit: int) -> bytes | None:
        """The object, or None if there is none. One of over `limit` bytes counts as damaged.

        Raises CacheError for one that may not be read: what is forbidden is not absent.
        """
        try:
            data = self._read(name, limit)
        except DeniedError:
            self._require_absent(name)
            return None
        self._is_admitted = self._is_admitted or data is not None
        return data

    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        """Read these sorted byte ranges. Raises CacheError if the object is missing."""
        try:
            found = self._read_spans(name, spans)
        except DeniedError:
            self._require_absent(name)
            found = None
        if found is None:
            raise missing(f"{self.label}/{name}")
        for data, (start, end) in zip(found, spans, strict=True):
            if len(data) != end - start:
                raise damaged(f"{self.label}/{name}", "it is cut short")
        return found

    @abc.abstractmethod
    def _read(self, name: str, limit: int) -> bytes | None:
        """None if the storage says that there is no such object. Raises DeniedError."""

    @abc.abstractmethod
    def _read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes] | None:
        """Like `_read`."""

    @cached_property
    def _denies_what_it_lacks(self) -> bool:
        """So does a bucket, to those who may read it but not list it."""
        try:
            self._read(f"absent-{os.urandom(8).hex()}", 1 << 20)
        except DeniedError:
            return True
        return False

    def _require_absent(self, name: str) -> None:
        """Raise CacheError unless the denial of `name` is how this storage says "absent"."""
        if not self._is_admitted:
            raise down(self.label, f"access to {name} is denied (HTTP 403)")
        if not self._denies_what_it_lacks:
            hint = "make it readable; if the bucket has archived it, restore it"
            raise down(self.label, f"{name} is there, and reading it is forbidden", hint)

    def count(self, sent: int = 0, received: int = 0) -> None:
        with self._mutex:
            self.bytes_sent += sent
            self.bytes_received += received
            self.requests += 1

    def require_within(self, name: str, size: int, limit: int) -> None:
        if size > limit:
            raise damaged(f"{self.label}/{name}", f"it is over the limit of {size_text(limit)}")


class Writable(Transport):
    """A transport that can also write, list and delete objects: a directory or a bucket."""

    # `leased` sets this to a check that runs before each write or deletion, and may raise.
    before_change: Callable[[], None] = staticmethod(lambda: None)

    @abc.abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Readers find the old object or the new one, whole."""

    @abc.abstractmethod
    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each object in `folder`, by its name there."""

    @abc.abstractmethod
    def times(self, folder: str) -> dict[str, float]:
        """When each object at any depth below `folder` was written, by its whole name."""

    @abc.abstractmethod
    def delete(self, name: str) -> None:
        pass

    def may_list(self) -> bool:
        """Whether `sizes` and `times` are open to this user. Pulling needs neither."""
        return not self._denies_what_it_lacks

    def tidy(self, folder: str) -> None:
        """Remove what is no object below `folder`: empty directories, and unfinished writes."""

    def require_unused(self) -> None:
        """Raise if a new cache here could replace someone's files."""
        folders = ("history", "indexes", "names", "paths", "sources", "verdicts", "packs")
        # With packs, it has lost its header, or another push has just begun it.
        if (taken := next(filter(self.sizes, folders), "")) and not any(
            re.fullmatch("[0-9a-f]{64}", name) for name in self.sizes("packs")
        ):
            raise InputError(
                "wrong-kind",
                f"{self.label} is no cache, and its {taken} holds files that no push wrote",
                "push to a new or empty directory",
            )


class Folder(Writable):
    def __init__(self, folder: str) -> None:
        super().__init__(f"file://{folder}")
        self._folder = folder
        self._cleared: set[str] = set()

    def _read(self, name: str, limit: int) -> bytes | None:
        with self._reaching(), contextlib.suppress(FileNotFoundError), self._open(name) as file:
            self.require_within(name, size := os.fstat(file).st_size, limit)
            self.count(received=size)
            return os.pread(file, size, 0)
        return None

    def _read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes] | None:
        with self._reaching(), contextlib.suppress(FileNotFoundError), self._open(name) as file:
            self.count(received=sum(end - start for start, end in spans))
            return [os.pread(file, end - start, start) for start, end in spans]
        return None

    def may_list(self) -> bool:
        return os.access(self._folder, os.R_OK)

    def write(self, name: str, data: bytes) -> None:
        folder = os.path.dirname(file := f"{self._folder}/{name}")
        self.before_change()
        with self._reaching():
            for attempt in reversed(range(_ATTEMPTS)):
                try:
                    os.makedirs(folder, exist_ok=True)
                    if folder not in self._cleared:
                        self._cleared.add(folder)
                        disk.clear_partials(folder)
                    disk.write_atomically(file, data, 0o666)
                    disk.sync_directory(folder)
                    break
                except (FileNotFoundError, FileExistsError):
                    # Another process has tidied the directory away.
                    if not attempt:
                        raise
        self.count(sent=len(data))

    def sizes(self, folder: str) -> dict[str, int]:
        return {name: status.st_size for name, status in self._entries(folder).items()}

    def times(self, folder: str) -> dict[str, float]:
        found: dict[str, float] = {}
        pending = [folder]
        for parent in pending:
            for name, status in self._entries(parent).items():
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{parent}/{name}")
                else:
                    found[f"{parent}/{name}"] = status.st_mtime
        return found

    def _entries(self, folder: str) -> dict[str, os.stat_result]:
        """What cannot be read, or is a link to nothing, is an error: a prune must know of all."""
        found: dict[str, os.stat_result] = {}
        place = f"{self._folder}/{folder}"
        with self._reaching(), _unless_absent(place):
            for name in os.listdir(place):
                with _unless_absent(f"{place}/{name}"):
                    if not name.startswith(disk.PARTIAL):
                        found[name] = os.stat(f"{place}/{name}")
        return found

    def delete(self, name: str) -> None:
        self.before_change()
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            os.unlink(file := f"{self._folder}/{name}")
            # After a power cut, a record must not be back without the packs that went after it.
            disk.sync_directory(os.path.dirname(file))

    def tidy(self, folder: str) -> None:
        for parent, _, _ in os.walk(f"{self._folder}/{folder}", topdown=False):
            with contextlib.suppress(OSError):
                disk.clear_partials(parent)
                os.rmdir(parent)

    def require_unused(self) -> None:
        require_kind(self._folder, "signed cache", "the destination", "push to another directory")
        super().require_unused()

    def _open(self, name: str) -> contextlib.AbstractContextManager[int]:
        # Opening a named pipe would otherwise wait for ever.
        return disk.opened(f"{self._folder}/{name}", os.O_RDONLY | os.O_NONBLOCK)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"{error.filename or self._folder}: {error.strerror}"
            raise down(self.label, cause, "check its permissions and free space") from None


@contextlib.contextmanager
def _unless_absent(path: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        if os.path.islink(path):
            raise OSError(errno.ENOLINK, "it is a link that leads to nothing", path) from error
