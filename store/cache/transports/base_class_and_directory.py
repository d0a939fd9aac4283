"""The interface for reading and writing a cache's objects, and its form for a directory."""

import abc
import contextlib
import errno
import os
import re
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from derivations.errors import InputError
from store.base import disk
from store.base.detect_directory_kind import require_kind
from store.base.units import size_text
from store.cache.errors import damaged, down, missing
from store.context import PARALLEL_REQUESTS, Context, map_threads

# The first byte, and the one after the last.
Span = tuple[int, int]
_ATTEMPTS = 10
_T = TypeVar("_T")
_R = TypeVar("_R")


class DeniedError(Exception):
    """Raised when a server answers a read with HTTP 403, which may only mean "no such object"."""


class Transport(abc.ABC):
    """Reads a cache's objects by name, from any thread. `label` is its address, without secrets."""

    # How many threads to use for small requests.
    parallel_requests = PARALLEL_REQUESTS
    # Whether each range of an object is known to be a request of its own, which sends no more.
    requests_each_range = False

    def __init__(self, label: str) -> None:
        self.label = label
        self.bytes_sent = self.bytes_received = self.requests = 0
        # Whether to ask proxies for a fresh copy.
        self.fresh = False
        self._mutex = threading.Lock()
        self._is_admitted = False

    def map(self, context: Context, request: Callable[[_T], _R], items: Sequence[_T]) -> list[_R]:
        """Return `request(item)` for each item, with enough threads to hide the cache's latency."""
        return map_threads(context, request, items, self.parallel_requests)

    def read(self, name: str, limit: int) -> bytes | None:
        """Return the bytes of the object `name`, or None if there is none.

        Raises CacheError if it has over `limit` bytes, or if reading it is forbidden.
        """
        try:
            data = self._read(name, limit)
        except DeniedError:
            self._require_absent(name)
            return None
        self._is_admitted = self._is_admitted or data is not None
        return data

    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        """Return these sorted byte ranges of an object. Raises CacheError if it is missing."""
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
        """Return the object's bytes, or None if it is absent. Raises DeniedError on HTTP 403."""

    @abc.abstractmethod
    def _read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes] | None:
        """Return these ranges of an object, or None if it is absent. Raises DeniedError on 403."""

    @cached_property
    def _denies_missing_objects(self) -> bool:
        """Whether the storage answers 403 for missing objects, as S3 does if listing is denied."""
        try:
            self._read(f"absent-{os.urandom(8).hex()}", 1 << 20)
        except DeniedError:
            return True
        return False

    def _require_absent(self, name: str) -> None:
        """Raise CacheError unless this storage uses HTTP 403 to say that `name` is missing."""
        if not self._is_admitted:
            raise down(self.label, f"access to {name} is denied (HTTP 403)")
        if not self._denies_missing_objects:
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
        """Create or replace the object `name` atomically, so that no reader sees a part of it."""

    @abc.abstractmethod
    def sizes(self, directory: str) -> dict[str, int]:
        """Return the size of each object in `directory`, by its base name."""

    @abc.abstractmethod
    def times(self, directory: str) -> dict[str, float]:
        """Return when each object at any depth below `directory` was written, by its whole name."""

    @abc.abstractmethod
    def delete(self, name: str) -> None:
        pass

    def may_list(self) -> bool:
        """Return whether this user may list the cache's objects. Pulling works without that."""
        return not self._denies_missing_objects

    def is_hidden_by_umask(self) -> bool:
        """Return whether some who can read the cache could not read what this process writes."""
        return False

    def tidy(self, directory: str) -> None:
        """Remove empty directories and the files of unfinished writes below `directory`."""

    def require_unused(self) -> None:
        """Raise InputError if creating a cache here could overwrite someone's other files."""
        directories = ("history", "indexes", "names", "paths", "sources", "verdicts", "packs")
        # With packs, it has lost its header, or another push has just begun it.
        if (taken := next(filter(self.sizes, directories), "")) and not any(
            re.fullmatch("[0-9a-f]{64}", name) for name in self.sizes("packs")
        ):
            raise InputError(
                "wrong-kind",
                f"{self.label} is no cache, and its {taken} holds files that no push wrote",
                "push to a new or empty directory",
            )


class Directory(Writable):
    parallel_requests = 8

    def __init__(self, directory: str) -> None:
        super().__init__(f"file://{directory}")
        self._directory = directory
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
        return os.access(self._directory, os.R_OK)

    def is_hidden_by_umask(self) -> bool:
        modes = (os.stat(f"{self._directory}/{name}").st_mode for name in (".", "cache.json"))
        return all(mode & disk.umask() & 0o044 for mode in modes)

    def write(self, name: str, data: bytes) -> None:
        directory = os.path.dirname(file := f"{self._directory}/{name}")
        self.before_change()
        with self._reaching():
            for attempt in reversed(range(_ATTEMPTS)):
                try:
                    os.makedirs(directory, exist_ok=True)
                    if directory not in self._cleared:
                        self._cleared.add(directory)
                        disk.clear_partials(directory)
                    disk.write_atomically(file, data, 0o666)
                    disk.sync_directory(directory)
                    break
                except (FileNotFoundError, FileExistsError):
                    # Another process has tidied the directory away.
                    if not attempt:
                        raise
        self.count(sent=len(data))

    def sizes(self, directory: str) -> dict[str, int]:
        return {name: status.st_size for name, status in self._entries(directory).items()}

    def times(self, directory: str) -> dict[str, float]:
        found: dict[str, float] = {}
        pending = [directory]
        for parent in pending:
            for name, status in self._entries(parent).items():
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{parent}/{name}")
                else:
                    found[f"{parent}/{name}"] = status.st_mtime
        return found

    def _entries(self, directory: str) -> dict[str, os.stat_result]:
        """Return the status of each entry. An unreadable one or a broken link raises CacheError."""
        found: dict[str, os.stat_result] = {}
        place = f"{self._directory}/{directory}"
        with self._reaching(), _unless_absent(place):
            for name in os.listdir(place):
                with _unless_absent(f"{place}/{name}"):
                    if not name.startswith(disk.PARTIAL):
                        found[name] = os.stat(f"{place}/{name}")
        return found

    def delete(self, name: str) -> None:
        self.before_change()
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            os.unlink(file := f"{self._directory}/{name}")
            # After a power cut, a record must not be back without the packs that went after it.
            disk.sync_directory(os.path.dirname(file))

    def tidy(self, directory: str) -> None:
        for parent, _, _ in os.walk(f"{self._directory}/{directory}", topdown=False):
            with contextlib.suppress(OSError):
                disk.clear_partials(parent)
                os.rmdir(parent)

    def require_unused(self) -> None:
        require_kind(
            self._directory, "signed cache", "the destination", "push to another directory"
        )
        super().require_unused()

    def _open(self, name: str) -> contextlib.AbstractContextManager[int]:
        # Opening a named pipe would otherwise wait for ever.
        return disk.opened(f"{self._directory}/{name}", os.O_RDONLY | os.O_NONBLOCK)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"{error.filename or self._directory}: {error.strerror}"
            raise down(self.label, cause, "check its permissions and free space") from None


@contextlib.contextmanager
def _unless_absent(path: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        if os.path.islink(path):
            raise OSError(errno.ENOLINK, "it is a link that leads to nothing", path) from error
