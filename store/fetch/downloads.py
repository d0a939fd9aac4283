"""The download cache: files named by their SHA-256."""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from typing import BinaryIO
from urllib.parse import urlsplit
from urllib.request import url2pathname

import urllib3

from store import disk
from store.context import Context
from store.errors import StoreError
from store.fetch.http import RETRIES, Client, redacted
from store.units import size_text

MAX_INDEX_BYTES = 1 << 30


class UnavailableError(Exception):
    """One address failed. `reason` is `gone`, `checksum` or `download`."""

    def __init__(self, reason: str, url: str, cause: str) -> None:
        super().__init__(redacted(f"{url}: {cause}"))
        self.reason = reason


class Downloads:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._checked: set[str] = set()
        self.folder = f"{context.settings.cache}/downloads"
        self.client = Client(context.settings.certificates)

    def get(self, sha256: str, urls: Iterable[str], label: str, if_gone: str) -> str:
        """The cached file with this digest, from the first of `urls` that has it.

        `urls` is read only if the cache lacks the file. `if_gone` is the hint when none has it.
        """
        file = f"{self.folder}/{sha256}"
        lock = f"{self.folder}/locks/{sha256}"
        with disk.locked(lock, waiting=self._context.stop_if_cancelled):
            if sha256 not in self._checked and not (
                os.path.exists(file) and _sha256(file) == sha256
            ):
                self._download(sha256, urls, label, if_gone)
            self._checked.add(sha256)
            note_use(file)
        return file

    def read(self, url: str) -> bytes:
        """A small file that has no fixed digest, such as an index. Raises UnavailableError."""
        if url.startswith("file:"):
            path = url2pathname(urlsplit(url).path)
            with _open_local(url, f"{path}/index.html" if os.path.isdir(path) else path) as file:
                return file.read()
        with _as_unavailable(url), self.client.get(url) as reply:
            _require_success(url, reply.status)
            data = reply.read(MAX_INDEX_BYTES + 1, decode_content=True)
        if len(data) > MAX_INDEX_BYTES:
            raise UnavailableError("download", url, f"it is over {size_text(MAX_INDEX_BYTES)}")
        return data

    def mirrored(self, urls: Iterable[str]) -> Iterator[str]:
        """Each address, after what the `mirrors` setting puts in its place."""
        for url in urls:
            for start, replacements in self._context.settings.mirrors.items():
                if url.startswith(start):
                    yield from (mirror + url.removeprefix(start) for mirror in replacements)
            yield url

    def _download(self, sha256: str, urls: Iterable[str], label: str, if_gone: str) -> None:
        partial = f"{self.folder}/{sha256}.partial"
        failures: list[UnavailableError] = []
        for url in self.mirrored(urls):
            try:
                self._receive_checked(url, partial, sha256, label)
            except UnavailableError as failure:
                failures.append(failure)
            else:
                os.replace(partial, f"{self.folder}/{sha256}")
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
            place = f"copy the file to {self.folder}/{sha256}"
            raise StoreError(
                "gone", f"{label} is no longer served{tried}", f"{if_gone}; or {place}"
            )
        raise StoreError(
            "download",
            f"cannot download {label}{tried}",
            "check the network, proxy and certificates, or add a mirror to the settings",
        )

    def _receive_checked(self, url: str, partial: str, sha256: str, label: str) -> None:
        # What an earlier run left may be wrong, so a resumed download gets a second chance.
        for _ in range(2 if os.path.exists(partial) and os.path.getsize(partial) else 1):
            self._receive(url, partial, label)
            if (found := _sha256(partial)) == sha256:
                return
            os.unlink(partial)
        raise UnavailableError("checksum", url, f"its SHA-256 is {found}")

    def _receive(self, url: str, partial: str, label: str) -> None:
        if url.startswith("file:"):
            path = url2pathname(urlsplit(url).path)
            with _open_local(url, path) as source, open(partial, "wb") as target:
                shutil.copyfileobj(source, target)
            return
        stalled = 0
        with _as_unavailable(url), open(partial, "ab") as file:
            while True:
                start = file.tell()
                with self.client.get(url, {"Range": f"bytes={start}-"} if start else {}) as reply:
                    if reply.status == 416:
                        return
                    _require_success(url, reply.status)
                    if reply.status != 206:
                        file.truncate(file.seek(0))
                    total = file.tell() + int(reply.headers.get("Content-Length", 0))
                    try:
                        while chunk := reply.read1(1 << 20):
                            self._context.stop_if_cancelled()
                            file.write(chunk)
                            done = f"{size_text(file.tell())} of {size_text(total)}"
                            self._context.reporter.update(label, f"downloaded {done}")
                        return
                    except urllib3.exceptions.HTTPError:
                        stalled += file.tell() <= start or reply.status != 206
                        if stalled > RETRIES:
                            raise


@contextlib.contextmanager
def _as_unavailable(url: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UnavailableError("gone", url, "there is no such file") from None
    except (urllib3.exceptions.HTTPError, ValueError) as error:
        raise UnavailableError("download", url, str(getattr(error, "reason", error))) from None


def _open_local(url: str, path: str) -> BinaryIO:
    with _as_unavailable(url):
        try:
            if stat.S_ISREG(os.stat(path).st_mode):
                return open(path, "rb")
        except FileNotFoundError:
            raise
        except OSError as error:
            raise UnavailableError("download", url, error.strerror or "") from None
    raise UnavailableError("download", url, "it is not a file")


def note_use(file: str) -> None:
    """gc goes by the time of last use. In a shared cache, the file may be another user's."""
    with contextlib.suppress(PermissionError):
        os.utime(file)


def _require_success(url: str, status: int) -> None:
    if status not in (200, 206):
        raise UnavailableError(
            "gone" if status in (404, 410) else "download", url, f"HTTP {status}"
        )


def _sha256(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
