"""Read and write a cache in an S3 bucket."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any, TypeVar
from urllib.parse import unquote

from obstore.exceptions import BaseError, GenericError, PermissionDeniedError
from obstore.store import S3Store

from derivations.url_parsing import Address, redacted
from store.base.disk import read_bytes
from store.cache.errors import damaged, down
from store.cache.transports.aws_config import bucket_config, bucket_region
from store.cache.transports.base_class_and_directory import DeniedError, Span, Writable
from store.fetch.proxies import check_proxies

_RETRIES = 4
_T = TypeVar("_T")


class Bucket(Writable):
    requests_each_range = True

    def __init__(self, address: Address, certificates: str) -> None:
        super().__init__(str(address).rstrip("/"))
        check_proxies()
        self._prefix = unquote(address.path.reveal()).strip("/") or None
        self._certificates = certificates
        self._config, self._credentials = bucket_config(address)
        with self._reaching():
            self._store = self._connect()

    def _connect(self) -> S3Store:
        client: Any = {"allow_http": self._config.get("endpoint", "").startswith("http://")}
        client |= {"connect_timeout": "20s", "timeout": "10m"}
        if self._certificates:
            client["root_certificate"] = read_bytes(self._certificates)
        backoff: Any = {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=2)}
        return S3Store(
            prefix=self._prefix,
            config=self._config,
            credential_provider=self._credentials,
            client_options=client,
            retry_config={
                "max_retries": _RETRIES,
                "backoff": backoff | {"base": 2},
                "retry_timeout": timedelta(minutes=5),
            },
        )

    def _read(self, name: str, limit: int) -> bytes | None:
        data = bytearray()
        try:
            with self._reaching(name), contextlib.suppress(FileNotFoundError):
                reply = self._in_its_region(lambda: self._store.get(name))
                for chunk in reply.stream(min_chunk_size=1 << 20):
                    self.require_within(name, len(data) + len(chunk), limit)
                    data += chunk
                return bytes(data)
        finally:
            self.count(received=len(data))
        return None

    def _read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes] | None:
        found = []
        with self._reaching(name), contextlib.suppress(FileNotFoundError):
            for start, end in spans:
                found.append(data := bytes(self._store.get_range(name, start=start, end=end)))
                self.count(received=len(data))
            return found
        return None

    def write(self, name: str, data: bytes) -> None:
        self.before_change()
        with self._reaching():
            self._store.put(name, data, use_multipart=False)
        self.count(sent=len(data))

    def sizes(self, directory: str) -> dict[str, int]:
        self.count()
        with self._reaching():
            listed = self._store.list(directory).collect()
        return {item["path"].rpartition("/")[2]: item["size"] for item in listed}

    def times(self, directory: str) -> dict[str, float]:
        self.count()
        with self._reaching():
            listed = self._store.list(directory).collect()
        return {item["path"]: item["last_modified"].timestamp() for item in listed}

    def delete(self, name: str) -> None:
        self.before_change()
        self.count()
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            self._store.delete(name)

    def _in_its_region(self, request: Callable[[], _T]) -> _T:
        """Return `request()`, retrying in the bucket's own region if S3 says that it is elsewhere.

        Every command starts by reading the cache's header, so only reads need this.
        """
        try:
            return request()
        except GenericError as error:
            # obstore has no type for these replies, and does not show their headers.
            if self._is_admitted or not re.search("redirect|400 Bad Request", str(error)):
                raise
            region = bucket_region(self._config, self._certificates)
            if region in ("", self._config.get("region")):
                raise
        self._config["region"] = region
        self._store = self._connect()
        return request()

    @contextlib.contextmanager
    def _reaching(self, reading: str = "") -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            # What follows the first line is a dump that may quote the request.
            cause = redacted(str(error).partition("\n")[0].partition("<?xml")[0].rstrip(": "))
            if reading and self._is_admitted and isinstance(error, PermissionDeniedError):
                raise DeniedError from None
            if reading and "416 Range" in cause:
                raise damaged(f"{self.label}/{reading}", "it is cut short") from None
            hint = "check the bucket, its endpoint, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            raise down(self.label, cause, hint) from None
