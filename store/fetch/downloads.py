"""Download files into the local cache, where each is named by its SHA-256."""

import contextlib
import hashlib
import os
import re
import shutil
import stat
import threading
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import quote, unquote

from derivations.url_parsing import Address, parse_address, split_address
from store.base import file_locks
from store.base.cache_directory_layout import cache_directory, share_with_group
from store.base.units import size_text
from store.context import Context
from store.errors import StoreError
from store.fetch.detect_stale_checksums import Marks, add_marks, known_marks, marks_file
from store.settings import settings_path

if TYPE_CHECKING:
    from store.fetch.http import Client, Reply

MAX_INDEX_BYTES = 1 << 30
_by_context: "weakref.WeakKeyDictionary[Context, Downloads]" = weakref.WeakKeyDictionary()
_mutex = threading.Lock()


class UnavailableError(StoreError):
    """A download from one address failed. `reason` is gone, forbidden, checksum or download."""

    def __init__(self, reason: str, url: Address, cause: str) -> None:
        super().__init__(reason, f"{url}: {cause}", "check that address, and the network")


def downloads_for(context: Context) -> "Downloads":
    """Return the one `Downloads` of `context`, so that connections and checked files are reused."""
    with _mutex:
        if context not in _by_context:
            _by_context[context] = Downloads(weakref.proxy(context))
        return _by_context[context]


class Downloads:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._checked: set[str] = set()
        self._warned: set[str] = set()
        # For each file whose download has begun: the bytes that have come, and its size.
        self._received: dict[str, tuple[int, int]] = {}
        self.directory = f"{context.settings.cache}/downloads"
        # A read-only cache is no error yet. A later attempt to write there will report it.
        with contextlib.suppress(OSError):
            cache_directory(context.settings.cache, "downloads/locks")

    @cached_property
    def mirrors(self) -> list[tuple[str, Address]]:
        """The `mirrors` setting, as pairs of an address prefix and the mirror that replaces it."""
        where = f"[mirrors] in {settings_path()}"
        return [
            (split_address(start).reveal(), parse_address(text, where, paths=True, scp=True))
            for start, texts in self._context.settings.mirrors.items()
            for text in texts
        ]

    @cached_property
    def _client(self) -> "Client":
        from store.fetch.http import Client

        return Client(self._context.settings.certificates, self._context)

    def get(
        self,
        sha256: str,
        urls: Iterable[Address],
        label: str,
        if_gone: str,
        marks: Marks = frozenset(),
    ) -> str:
        """Return the path of the cached file with this digest. Download it if it is missing.

        `marks` are the version and address that it is wanted for. A file that was cached for none
        of them is downloaded again. `if_gone` is the hint of the error when no address has the
        file.
        """
        cache = self._context.settings.cache
        file = f"{self.directory}/{sha256}"
        lock = f"{self.directory}/locks/{sha256}"
        with file_locks.locked(lock, waiting=self._context.stop_if_cancelled):
            if sha256 not in self._checked and not (
                os.path.exists(file) and _sha256(file) == sha256
            ):
                self._download(sha256, urls, label, if_gone)
            elif marks and (known := known_marks(cache, sha256)) and not known & marks:
                try:
                    self._download(sha256, urls, label, if_gone)
                except StoreError as error:
                    hint = (
                        "that checksum is of another version's file, so update sha256; if the file "
                        f"really is the same, delete {marks_file(cache, sha256)}"
                    )
                    raise StoreError(error.reason, error.message, hint) from None
            add_marks(cache, sha256, marks)
            self._checked.add(sha256)
            note_use(file)
        return file

    def get_new(self, urls: Iterable[Address], label: str) -> str:
        """Download and cache a file whose digest is not known yet, and return its SHA-256."""
        failures = []
        for url in self.mirrored(urls):
            with self._context.store.scratch() as scratch:
                try:
                    self._receive(url, file := f"{scratch}/file", label)
                except UnavailableError as failure:
                    failures.append(f"\n  {failure}")
                    continue
                sha256 = _sha256(file)
                self.get(sha256, [split_address(f"file://{quote(file)}")], label, "")
                return sha256
        hint = "check the address and the version"
        raise StoreError("download", f"cannot download {label}{''.join(failures)}", hint)

    def read(self, url: Address) -> bytes:
        """Return the content of an uncached file, such as an index. Raises UnavailableError."""
        return self.read_page(url)[0]

    def read_page(self, url: Address, accept: str = "*/*") -> tuple[bytes, str]:
        """Return the content of an uncached page, and its address after redirects."""

        def require_small(size: int) -> None:
            if size > MAX_INDEX_BYTES:
                raise UnavailableError("download", url, f"it is over {size_text(MAX_INDEX_BYTES)}")

        def take(reply: "Reply", final: str) -> tuple[bytes, str]:
            from store.fetch.http import read_up_to

            _require_success(url, reply.status)
            require_small(reply.length_remaining or 0)
            require_small(len(data := read_up_to(reply, MAX_INDEX_BYTES + 1, decode=True)))
            return data, final

        if url.scheme == "file":
            path = unquote(url.path.reveal())
            with _open_local(url, f"{path}/index.html" if os.path.isdir(path) else path) as file:
                require_small(os.fstat(file.fileno()).st_size)
                return file.read(), url.reveal()
        # An index page shrinks to a tenth. Other files are asked for as they are.
        headers = {"Accept": accept} | ({} if accept == "*/*" else {"Accept-Encoding": "gzip"})
        with _as_unavailable(url):
            return self._client.get(url, take, lambda: headers)

    def read_range(self, url: Address, start: int, count: int) -> tuple[bytes, int] | None:
        """Return `count` bytes from `start` on, and the file's size. Raises UnavailableError.

        Returns None if the server does not send just those bytes.
        """
        wanted = f"{start}-{start + count - 1}"

        def take(reply: "Reply", _: str) -> tuple[bytes, int] | None:
            _require_success(url, reply.status)
            sent = re.fullmatch(rf"bytes {wanted}/(\d+)", reply.headers.get("Content-Range", ""))
            return (reply.read(count), int(sent[1])) if sent and reply.status == 206 else None

        with _as_unavailable(url):
            return self._client.get(url, take, lambda: {"Range": f"bytes={wanted}"})

    def warn_once(self, text: str) -> None:
        """Show the warning `text`, unless it has been shown before."""
        if text not in self._warned:
            self._warned.add(text)
            self._context.reporter.warn(text)

    def mirrored(self, urls: Iterable[Address]) -> Iterator[Address]:
        """Yield each of `urls`, preceded by its addresses on the mirrors that the settings name."""
        for url in urls:
            for start, mirror in self.mirrors:
                if (text := url.reveal()).startswith(start):
                    yield split_address(mirror.reveal(login=True) + text.removeprefix(start))
            yield url

    def _download(self, sha256: str, urls: Iterable[Address], label: str, if_gone: str) -> None:
        partial = f"{self.directory}/{sha256}.partial"
        failures: list[UnavailableError] = []
        for url in self.mirrored(urls):
            try:
                self._receive_checked(url, partial, sha256, label)
            except UnavailableError as failure:
                failures.append(failure)
            else:
                share_with_group(partial)
                os.replace(partial, f"{self.directory}/{sha256}")
                return
        if os.path.exists(partial) and not os.path.getsize(partial):
            os.unlink(partial)
        tried = "".join(f"\n  {failure}" for failure in failures)
        reasons = {failure.reason for failure in failures}
        if "checksum" in reasons:
            raise StoreError(
                "checksum",
                f"{label} does not have the SHA-256 {sha256}{tried}",
                "if you trust the new file, put its digest in the recipe; else ask why it changed",
            )
        if reasons <= {"gone"}:
            place = f"copy the file to {self.directory}/{sha256}"
            raise StoreError(
                "gone", f"{label} is no longer served{tried}", f"{if_gone}; or {place}"
            )
        raise StoreError(
            "download",
            f"cannot download {label}{tried}",
            "check the network, proxy and certificates, or add a mirror to the settings",
        )

    def _receive_checked(self, url: Address, partial: str, sha256: str, label: str) -> None:
        # What an earlier run left may be wrong, so a resumed download gets a second chance.
        for _ in range(2 if os.path.exists(partial) and os.path.getsize(partial) else 1):
            self._receive(url, partial, label)
            if (found := _sha256(partial)) == sha256:
                return
            os.unlink(partial)
        raise UnavailableError("checksum", url, f"its SHA-256 is {found}")

    def _receive(self, url: Address, partial: str, label: str) -> None:
        if url.scheme == "file":
            with _open_local(url, unquote(url.path.reveal())) as source, open(partial, "wb") as to:
                shutil.copyfileobj(source, to)
            return

        def rest() -> dict[str, str]:
            return {"Range": f"bytes={file.tell()}-"} if file.tell() else {}

        def take(reply: "Reply", _: str) -> None:
            if reply.status == 416:
                return
            _require_success(url, reply.status)
            if reply.status != 206:
                file.truncate(file.seek(0))
            size = file.tell() + (reply.length_remaining or 0)
            while chunk := reply.read1(1 << 20):
                self._context.stop_if_cancelled()
                file.write(chunk)
                self._report_received(label, file.tell(), size)

        with _as_unavailable(url), open(partial, "ab") as file:
            self._client.get(url, take, rest)

    def _report_received(self, label: str, received: int, size: int) -> None:
        """Report all downloads as one, however many there are."""
        self._received[label] = received, max(received, size)
        done, total = map(sum, zip(*self._received.copy().values(), strict=True))
        text = f"{size_text(done)} of {size_text(total)}, now {label}"
        self._context.reporter.update("downloads", text)


@contextlib.contextmanager
def _as_unavailable(url: Address) -> Iterator[None]:
    from store.fetch.http import NetworkError

    if url.scheme not in ("http", "https"):
        raise UnavailableError("download", url, "only http, https and file can be downloaded")
    try:
        yield
    except NetworkError as error:
        raise UnavailableError("download", url, str(error)) from None


def _open_local(url: Address, path: str) -> BinaryIO:
    try:
        if stat.S_ISREG(os.stat(path).st_mode):
            return open(path, "rb")
    except (FileNotFoundError, ValueError):
        raise UnavailableError("gone", url, "there is no such file") from None
    except OSError as error:
        raise UnavailableError("download", url, error.strerror or "") from None
    raise UnavailableError("download", url, "it is not a file")


def note_use(file: str) -> None:
    """Touch `file`, so that garbage collection sees it as recently used, if we have permission."""
    with contextlib.suppress(PermissionError):
        os.utime(file)


def _require_success(url: Address, status: int) -> None:
    if status not in (200, 206):
        reason = {403: "forbidden", 404: "gone", 410: "gone"}.get(status, "download")
        raise UnavailableError(reason, url, f"HTTP {status}")


def _sha256(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
