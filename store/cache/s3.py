"""A cache in an S3 bucket."""

import configparser
import contextlib
import os
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from derivations.errors import InputError
from store.cache.errors import CacheError, damaged, down, missing
from store.cache.transport import Span, Writable, bad_address
from store.disk import read_bytes
from store.fetch.http import RETRIES, redacted

_PARAMETERS = ("credentials", "endpoint", "profile", "region")
# Each group is one way to give credentials. The client passes over a group that is not whole.
_CREDENTIAL_VARIABLES = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
)
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")


class Bucket(Writable):
    def __init__(self, url: str, certificates: str) -> None:
        super().__init__(redacted(url).rstrip("/"))
        try:
            from obstore.store import S3Store
        except ImportError:
            raise CacheError(
                "no-s3", f"{self.label} needs the package obstore", "install store[s3]"
            ) from None
        config: Any = bucket_config(url)
        client: Any = {"allow_http": config.get("endpoint", "").startswith("http://")}
        client |= {"connect_timeout": "20s", "timeout": "10m"}
        if certificates:
            client["root_certificate"] = read_bytes(certificates)
        backoff: Any = {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=2)}
        with self._reaching():
            self._store = S3Store(
                prefix=unquote(urlsplit(url).path).strip("/") or None,
                config=config,
                client_options=client,
                retry_config={
                    "max_retries": RETRIES,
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
            except FileNotFoundError:
                return None
            finally:
                self.count(received=len(data))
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
        with self._reaching():
            self._store.put(name, data, use_multipart=False)
        self.count(sent=len(data))

    def sizes(self, folder: str) -> dict[str, int]:
        self.count()
        with self._reaching():
            listed = self._store.list(folder).collect()
        return {item["path"].rpartition("/")[2]: item["size"] for item in listed}

    def delete(self, name: str) -> None:
        self.count()
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            self._store.delete(name)

    @contextlib.contextmanager
    def _reaching(self, required: str = "") -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            # What follows the first line is a dump that may quote the request.
            cause = redacted(str(error).partition("\n")[0].partition("<?xml")[0].rstrip(": "))
            if required and isinstance(error, FileNotFoundError):
                raise missing(f"{self.label}/{required}") from None
            if required and "416 Range" in cause:
                raise damaged(f"{self.label}/{required}", "it is cut short") from None
            hint = "check the bucket, its endpoint, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            raise down(self.label, cause, hint) from None


def bucket_config(url: str) -> dict[str, Any]:
    """What obstore needs to know beyond the AWS variables, which it reads itself."""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise bad_address(url) from None
    given = dict(parse_qsl(parts.query))
    if not parts.netloc or "@" in parts.netloc or ":" in parts.netloc:
        raise bad_address(url, "s3:// is followed by a bucket; a server goes after ?endpoint=")
    if given.keys() - set(_PARAMETERS) or given.get("credentials", "instance") != "instance":
        raise bad_address(url, "it may give endpoint, region, profile and credentials=instance")
    config: dict[str, Any] = {"bucket": parts.netloc}
    endpoints = (given.get("endpoint"), *map(os.environ.get, _ENDPOINT_VARIABLES))
    if endpoint := next(filter(None, endpoints), ""):
        config["endpoint"] = endpoint if "://" in endpoint else f"https://{endpoint}"
    if "region" in given:
        config["region"] = given["region"]
    found = any(all(map(os.environ.get, group)) for group in _CREDENTIAL_VARIABLES)
    if "profile" in given or not (found or "credentials" in given):
        # Left without credentials, the client would ask a cloud's metadata service for some.
        config |= _profile(given.get("profile", "")) or {"skip_signature": True}
    return config


def _profile(name: str) -> dict[str, Any]:
    file = os.path.expanduser(os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"))
    name = name or os.environ.get("AWS_PROFILE", "")
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read(file)
    except (configparser.Error, UnicodeError):
        # The parser's own message would quote the line, and with it the secret.
        raise InputError("syntax", f"{file} is not a valid credentials file", "mend it") from None
    fields = ("access_key_id", "secret_access_key", "session_token")
    found = {key: parser.get(name or "default", f"aws_{key}", fallback="") for key in fields}
    if found["access_key_id"] and found["secret_access_key"]:
        return {key: value for key, value in found.items() if value}
    if name:
        raise InputError("no-profile", f"{file} has no keys for the profile {name}", "add them")
    return {}
