"""Read a cache from any static web server, whether or not it supports range requests."""

from collections.abc import Callable, Sequence
from urllib.parse import quote

from derivations.url_parsing import Address
from store.cache.errors import damaged, down
from store.cache.transports.base_class_and_directory import DeniedError, Span, Transport
from store.context import Context
from store.fetch.http import Client, NetworkError, Reply, read_up_to


class Web(Transport):
    def __init__(self, address: Address, certificates: str, context: Context | None) -> None:
        super().__init__(str(address).rstrip("/"))
        self._address = address
        self._client = Client(certificates, context)

    def _read(self, name: str, limit: int) -> bytes | None:
        def take(reply: Reply) -> bytes:
            self.require_within(name, reply.length_remaining or 0, limit)
            data = read_up_to(reply, limit + 1)
            self.require_within(name, len(data), limit)
            return data

        return self._get(name, {}, take)

    def _read_spans(self, name: str, spans: Sequence[Span]) -> list[bytes] | None:
        found: list[bytes] = []

        def take(reply: Reply) -> bytes:
            start, end = spans[len(found)]
            if reply.status == 200:
                data = read_up_to(reply, spans[-1][1])
                found.extend([data[a:b] for a, b in spans[len(found) :]])
            elif reply.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
                found.append(data := read_up_to(reply, end - start))
            else:
                raise down(self.label, f"it answered with another range of {name}")
            return data

        while len(found) < len(spans):
            start, end = spans[len(found)]
            if self._get(name, {"Range": f"bytes={start}-{end - 1}"}, take) is None:
                return None
        return found

    def _get(
        self, name: str, headers: dict[str, str], take: Callable[[Reply], bytes]
    ) -> bytes | None:
        if self.fresh:
            headers = headers | {"Cache-Control": "no-cache"}

        def counted(reply: Reply, _: str) -> bytes | None:
            try:
                return take(reply) if self._is_there(name, reply) else None
            finally:
                self.count(received=reply.tell() if reply.status in (200, 206) else 0)

        try:
            return self._client.get(self._address / quote(name), counted, headers.copy)
        except NetworkError as error:
            raise down(self.label, f"{name}: {error}") from None

    def _is_there(self, name: str, reply: Reply) -> bool:
        if reply.status in (200, 206):
            if reply.status == 206 or reply.headers.get("Accept-Ranges") == "bytes":
                self.requests_each_range = True
            return True
        if reply.status in (403, 404, 410):
            # Reading the error page to its end keeps the connection open.
            read_up_to(reply, 1 << 16)
            if reply.status == 403:
                raise DeniedError
            return False
        if reply.status == 416:
            raise damaged(f"{self.label}/{name}", "it is cut short")
        raise down(self.label, f"HTTP {reply.status} for {name}")
