"""A cache in an S3 bucket."""

import contextlib
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any
from urllib.parse import unquote

from derivations.addresses import Address, redacted
from store.base.disk import read_bytes
from store.cache.errors import CacheError, damaged, down, missing
from store.cache.transport import Span, Writable
from store.fetch.proxies import check_proxies

_RETRIES = 4


class Bucket(Writable):
    def __init__(self, address: Address, certificates: str) -> None:
        super().__init__(str(address).rstrip("/"))
        try:
            from obstore.store import S3Store

            from store.cache.aws import bucket_config
        except ImportError:
            raise CacheError(
                "no-s3", f"{self.label} needs the packages obstore and boto3", "install store[s3]"
            ) from None
        check_proxies()
        self._admitted = False
        config, credentials = bucket_config(address)
        client: Any = {"allow_http": config.get("endpoint", "").startswith("http://")}
        client |= {"connect_timeout": "20s", "timeout": "10m"}
        if certificates:
            client["root_certificate"] = read_bytes(certificates)
        backoff: Any = {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=2)}
        with self._reaching():
            self._store = S3Store(
                prefix=unquote(address.path.reveal()).strip("/") or None,
                config=config,
                credential_provider=credentials,
                client_options=client,
                retry_config={
                    "max_retries": _RETRIES,
                    "backoff": backoff | {"base": 2},
                    "retry_timeout": timedelta(minutes=5),
                },
            )

    def read(self, name: str, limit: int) -> bytes | None:
        data = bytearray()
        with self._reaching():
            try:
                for chunk in self._store.get(name).stream(min_chunk_size=1 << 20):
                    self.require_within(name, len(data) + len(chunk), limit)
                    data += chunk
            except Exception as error:
                if self._is_miss(error):
                    return None
                raise
            finally:
                self.count(received=len(data))
        self._admitted = True
        return bytes(data)

    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        found = []
        for start, end in spans:
            with self._reaching(name):
                data = bytes(self._store.get_range(name, start=start, end=end))
            self.count(received=len(data))
            found.append(self.require_whole(name, data, (start, end)))
        return found

    def write(self, name: str, data: bytes) -> None:
        self.before_change(name)
        with self._reaching():
            self._store.put(name, data, use_multipart=False)
        self.count(sent=len(data))

    def sizes(self, folder: str) -> dict[str, int]:
        self.count()
        with self._reaching():
            listed = self._store.list(folder).collect()
        return {item["path"].rpartition("/")[2]: item["size"] for item in listed}

    def times(self, folder: str) -> dict[str, float]:
        self.count()
        with self._reaching():
            listed = self._store.list(folder).collect()
        return {item["path"]: item["last_modified"].timestamp() for item in listed}

    def delete(self, name: str) -> None:
        self.before_change(name)
        self.count()
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            self._store.delete(name)

    def _is_miss(self, error: Exception) -> bool:
        from obstore.exceptions import PermissionDeniedError

        # To those who may read a bucket but not list it, S3 says 403 for what it lacks.
        forbidden = isinstance(error, PermissionDeniedError) and self._admitted
        return forbidden or isinstance(error, FileNotFoundError)

    @contextlib.contextmanager
    def _reaching(self, required: str = "") -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            # What follows the first line is a dump that may quote the request.
            cause = redacted(str(error).partition("\n")[0].partition("<?xml")[0].rstrip(": "))
            if required and self._is_miss(error):
                raise missing(f"{self.label}/{required}") from None
            if required and "416 Range" in cause:
                raise damaged(f"{self.label}/{required}", "it is cut short") from None
            hint = "check the bucket, its endpoint, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            raise down(self.label, cause, hint) from None
