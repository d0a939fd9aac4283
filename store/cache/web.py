"""A cache behind any static web server, whether or not that serves ranges."""

import time
from collections.abc import Callable, Sequence
from urllib.parse import quote, urlsplit

import urllib3

from store.cache.errors import damaged, down, missing
from store.cache.transport import Span, Transport, bad_address
from store.fetch.http import RETRIES, Client, redacted

_Reply = urllib3.BaseHTTPResponse


class Web(Transport):
    def __init__(self, url: str, certificates: str) -> None:
        try:
            self._url = urlsplit(url)
            if not self._url.hostname or self._url.port == 0:
                raise bad_address(url)
        except ValueError:
            raise bad_address(url) from None
        super().__init__(redacted(url).rstrip("/"))
        self._client = Client(certificates)
        self._admitted = False

    def read(self, name: str, limit: int) -> bytes | None:
        def take(reply: _Reply) -> bytes:
            data = _read(reply, limit + 1)
            self.require_within(name, len(data), limit)
            return data

        return self._get(name, {}, take)

    def read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes]:
        found: list[bytes] = []

        def take(reply: _Reply) -> bytes:
            start, end = spans[len(found)]
            if reply.status == 200:
                data = _read(reply, spans[-1][1])
                found.extend([data[a:b] for a, b in spans[len(found) :]])
            elif reply.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
                found.append(data := _read(reply, end - start))
            else:
                raise down(self.label, f"it answered with another range of {name}")
            return data

        while len(found) < len(spans):
            start, end = spans[len(found)]
            if self._get(name, {"Range": f"bytes={start}-{end - 1}"}, take) is None:
                raise missing(f"{self.label}/{name}")
        return [self.require_whole(name, *pair) for pair in zip(found, spans, strict=True)]

    def _get(
        self, name: str, headers: dict[str, str], take: Callable[[_Reply], bytes]
    ) -> bytes | None:
        url = self._url._replace(path=f"{self._url.path.rstrip('/')}/{quote(name)}").geturl()
        if self.fresh:
            headers = headers | {"Cache-Control": "no-cache"}
        # The client retries until a reply begins; replies that break off are retried here.
        for attempt in range(RETRIES + 1):
            time.sleep(0.1 * attempt**2)
            try:
                reply = self._client.get(url, headers)
            except (urllib3.exceptions.HTTPError, ValueError) as error:
                raise down(self.label, redacted(str(getattr(error, "reason", error)))) from None
            try:
                with reply:
                    data = take(reply) if self._is_there(name, reply) else None
            except urllib3.exceptions.HTTPError:
                self.count(received=reply.tell())
            else:
                self.count(received=len(data or b""))
                return data
        raise down(self.label, f"the reply for {name} broke off {RETRIES + 1} times")

    def _is_there(self, name: str, reply: _Reply) -> bool:
        if reply.status in (200, 206):
            self._admitted = True
            return True
        # A bucket that may not be listed says 403 for what it lacks.
        if reply.status in (404, 410) or (reply.status == 403 and self._admitted):
            # Reading the error page to its end keeps the connection open.
            _read(reply, 1 << 16)
            return False
        if reply.status == 416:
            raise damaged(f"{self.label}/{name}", "it is cut short")
        raise down(self.label, f"HTTP {reply.status} for {name}")


def _read(reply: _Reply, limit: int) -> bytes:
    chunks = []
    while limit and (chunk := reply.read(min(limit, 1 << 24))):
        chunks.append(chunk)
        limit -= len(chunk)
    return b"".join(chunks)
