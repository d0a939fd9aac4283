"""The HTTP client. requests and urllib3 handle proxies, `.netrc`, redirects and retries."""

import os
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from http.cookiejar import DefaultCookiePolicy
from typing import Any, Self, TypeVar
from urllib.parse import unquote_to_bytes

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from urllib3.util import create_urllib3_context

from derivations.url_parsing import Address, redacted
from store.base.units import time_text
from store.context import PARALLEL_REQUESTS, Context
from store.fetch.proxies import check_proxies

_T = TypeVar("_T")
Reply = urllib3.BaseHTTPResponse
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
_TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)
RETRIES = 4
MAX_WAIT_SECONDS = 30
# How long a server may send nothing before the request is made again.
SILENCE_SECONDS = 60


class NetworkError(Exception):
    """An HTTP request failed after all retries. The message holds no password or token."""


class Client:
    """A thread-safe HTTP client that retries. It reports waits to `context`, which can cancel."""

    def __init__(self, certificates: str = "", context: Context | None = None) -> None:
        check_proxies()
        given = filter(None, (certificates, *map(os.environ.get, _CERTIFICATE_VARIABLES)))
        retry = _Retry(
            total=None,
            connect=2,
            read=RETRIES,
            status=RETRIES,
            other=0,
            backoff_factor=0.2,
            status_forcelist=_TRANSIENT_STATUSES,
            raise_on_status=False,
        )
        retry.context = self._context = context
        self._session = session = _Session()
        session.headers.update({"User-Agent": "store", "Accept-Encoding": "identity"})
        # Threads would share the jar. Cookies still last through one chain of redirects.
        session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        adapter = _Adapter(next(given, ""), pool_maxsize=PARALLEL_REQUESTS, max_retries=retry)
        for scheme in ("http://", "https://"):
            session.mount(scheme, adapter)

    def get(
        self,
        address: Address,
        take: Callable[[Reply, str], _T],
        headers: Callable[[], Mapping[str, str]] = dict,
    ) -> _T:
        """Request `address`, and return `take(reply, final_url)`. Raises NetworkError.

        If the body breaks off, the request is repeated, and `headers` and `take` are called again.
        A range request that has made progress does not count as a retry.
        """
        stalled = 0
        while True:
            response = self._send(address, sent := headers())
            try:
                with response.raw as reply:
                    return take(reply, response.url)
            except urllib3.exceptions.HTTPError as error:
                stalled += headers() == sent or response.status_code != 206
                if stalled > RETRIES:
                    raise NetworkError(f"{_cause(error)}, {stalled} times") from None
                _tell_and_wait(self._context, str(address), _cause(error), 0.1 * stalled**2)

    def _send(self, address: Address, headers: Mapping[str, str]) -> requests.Response:
        user, _, password = map(unquote_to_bytes, address.login.reveal().partition(":"))
        login = HTTPBasicAuth(user, password) if address.login else None
        try:
            request = requests.Request("GET", address.reveal(), headers, auth=login)
            prepared = self._session.prepare_request(request)
            return self._session.send(prepared, stream=True, timeout=(20, SILENCE_SECONDS))
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            cause = getattr(error.args[0], "reason", error) if error.args else error
            raise NetworkError(redacted(str(cause))) from None


class _Session(requests.Session):
    def rebuild_proxies(self, prepared_request: Any, proxies: Any) -> Any:
        # requests would keep the last hop's proxy for a host that `no_proxy` names.
        return super().rebuild_proxies(prepared_request, {})

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        # On one server, requests would put the login of `.netrc` in place of the address's.
        if self.should_strip_auth(response.request.url, prepared_request.url):
            super().rebuild_auth(prepared_request, response)


class _Adapter(HTTPAdapter):
    """Trusts `certificates`, or else the system's authorities and not those that requests brings.

    All connections share one TLS context, as loading the authorities takes longer than a request.
    """

    def __init__(self, certificates: str, **options: Any) -> None:
        self._certificates, self._mutex = certificates, threading.Lock()
        self._tls: ssl.SSLContext | None = None
        super().__init__(**options)

    def _shared_tls(self) -> ssl.SSLContext:
        with self._mutex:
            if not self._tls:
                tls, place = create_urllib3_context(), self._certificates
                try:
                    if not place:
                        tls.load_default_certs()
                    elif os.path.isdir(place):
                        tls.load_verify_locations(capath=place)
                    else:
                        tls.load_verify_locations(place)
                except OSError as error:
                    raise OSError(f"cannot load the certificates in {place}: {error}") from None
                self._tls = tls
            return self._tls

    def build_connection_pool_key_attributes(self, request: Any, *args: Any) -> Any:
        host, options = super().build_connection_pool_key_attributes(request, True)
        if host["scheme"] == "https":
            options["ssl_context"] = self._shared_tls()
        return host, options

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.lower().startswith("https:"):
            options["proxy_ssl_context"] = self._shared_tls()
        return super().proxy_manager_for(proxy, **options)

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """Do nothing: requests would load its own authorities here. urllib3 verifies by default."""


class _Retry(urllib3.Retry):
    """A retry policy whose waits, unlike urllib3's own, are reported, short and cancellable."""

    context: Context | None = None
    host = cause = ""

    def increment(self, *args: Any, **named: Any) -> Self:
        after = super().increment(*args, **named)
        after.context, after.host = self.context, named["_pool"].host
        after.cause = _cause(named.get("error"))
        return after

    def sleep(self, response: Reply | None = None) -> None:
        try:
            asked = (response and self.get_retry_after(response)) or 0
        except urllib3.exceptions.InvalidHeader:
            asked = 0
        seconds = min(asked, MAX_WAIT_SECONDS) or self.get_backoff_time()
        cause = f"HTTP {response.status}" if response else self.cause
        if asked:
            cause += f", and asks to wait {time_text(asked)}"
        _tell_and_wait(self.context, self.host, cause, seconds)


def read_up_to(reply: Reply, limit: int, decode: bool = False) -> bytes:
    """Return at most `limit` bytes of the reply's body, allocating only as much as arrives."""
    chunks = []
    while limit and (chunk := reply.read(min(limit, 1 << 24), decode_content=decode)):
        chunks.append(chunk)
        limit -= len(chunk)
    return b"".join(chunks)


def _cause(error: Exception | None) -> str:
    """Describe a network error in our own words, as urllib3's may reveal an address's query."""
    if isinstance(error, urllib3.exceptions.ReadTimeoutError):
        return f"the server sent nothing for {time_text(SILENCE_SECONDS)}"
    if isinstance(error, urllib3.exceptions.ConnectTimeoutError | urllib3.exceptions.ProxyError):
        return "no connection"
    return "the reply broke off"


def _tell_and_wait(context: Context | None, subject: str, cause: str, seconds: float) -> None:
    if context:
        context.stop_if_cancelled()
        context.reporter.event(subject, f"{cause}; retrying in {time_text(seconds)}")
        context.sleep(seconds)
    else:
        time.sleep(seconds)
