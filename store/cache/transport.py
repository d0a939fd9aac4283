"""Read and write a cache's objects by name, wherever they lie."""

import abc
import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence

from derivations.errors import InputError
from store.base import disk
from store.base.kinds import require_kind
from store.base.units import size_text
from store.cache.errors import damaged, down, missing

# The first byte, and the one after the last.
Span = tuple[int, int]
_ATTEMPTS = 10


class Transport(abc.ABC):
    """Safe to use from many threads. `label` is the cache's address without credentials."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.bytes_sent = self.bytes_received = self.requests = 0
        # Whether to ask proxies for a fresh copy.
        self.fresh = False
        self._mutex = threading.Lock()

    @abc.abstractmethod
    def read(self, name: str, limit: int) -> bytes | None:
        """The object, or None if there is none. One of over `limit` bytes counts as damaged."""

    @abc.abstractmethod
    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        """Read these sorted byte ranges. Raises CacheError if the object is missing."""

    def count(self, sent: int = 0, received: int = 0) -> None:
        with self._mutex:
            self.bytes_sent += sent
            self.bytes_received += received
            self.requests += 1

    def require_within(self, name: str, size: int, limit: int) -> None:
        if size > limit:
            raise damaged(f"{self.label}/{name}", f"it is over the limit of {size_text(limit)}")

    def require_whole(self, name: str, data: bytes, span: Span) -> bytes:
        if len(data) != span[1] - span[0]:
            raise damaged(f"{self.label}/{name}", "it is cut short")
        return data


class Writable(Transport):
    def __init__(self, label: str) -> None:
        super().__init__(label)
        # Called with an object's name before it is written or deleted. It may raise.
        self.before_change: Callable[[str], None] = lambda name: None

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

    def tidy(self, folder: str) -> None:
        """Remove what is no object below `folder`: empty directories, and unfinished writes."""

    def require_unused(self) -> None:
        """Raise if a new cache here could replace someone's files."""
        folders = ("indexes", "names", "paths", "sources", "verdicts", "packs")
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

    def read(self, name: str, limit: int) -> bytes | None:
        with self._reaching(), contextlib.suppress(FileNotFoundError), self._open(name) as file:
            self.require_within(name, size := os.fstat(file).st_size, limit)
            self.count(received=size)
            return os.pread(file, size, 0)
        return None

    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        with self._reaching(), contextlib.suppress(FileNotFoundError), self._open(name) as file:
            self.count(received=sum(end - start for start, end in spans))
            return [self.require_whole(name, os.pread(file, b - a, a), (a, b)) for a, b in spans]
        raise missing(f"{self.label}/{name}")

    def write(self, name: str, data: bytes) -> None:
        folder = os.path.dirname(file := f"{self._folder}/{name}")
        self.before_change(name)
        with self._reaching():
            for attempt in reversed(range(_ATTEMPTS)):
                try:
                    os.makedirs(folder, exist_ok=True)
                    if folder not in self._cleared:
                        self._cleared.add(folder)
                        disk.clear_partials(folder)
                    disk.write_atomically(file, data, 0o666)
                    disk.sync_folder(folder)
                    break
                except (FileNotFoundError, FileExistsError):
                    # Another process has tidied the directory away.
                    if not attempt:
                        raise
        self.count(sent=len(data))

    def sizes(self, folder: str) -> dict[str, int]:
        found: dict[str, int] = {}
        if not os.path.isdir(folder := f"{self._folder}/{folder}"):
            return found
        with self._reaching():
            for entry in list(os.scandir(folder)):
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    if not entry.name.startswith(disk.PARTIAL):
                        found[entry.name] = entry.stat().st_size
        return found

    def times(self, folder: str) -> dict[str, float]:
        found: dict[str, float] = {}
        pending = [folder]
        # A directory that cannot be read is an error: a prune must know of every record.
        with self._reaching():
            for parent in pending:
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    for entry in list(os.scandir(f"{self._folder}/{parent}")):
                        with contextlib.suppress(FileNotFoundError):
                            if entry.is_dir():
                                pending.append(f"{parent}/{entry.name}")
                            elif not entry.name.startswith(disk.PARTIAL):
                                found[f"{parent}/{entry.name}"] = entry.stat().st_mtime
        return found

    def delete(self, name: str) -> None:
        self.before_change(name)
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            os.unlink(file := f"{self._folder}/{name}")
            # After a power cut, a record must not be back without the packs that went after it.
            disk.sync_folder(os.path.dirname(file))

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
