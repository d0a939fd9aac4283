"""HTTP with the user's proxies, certificates and credentials, none of which reach a message."""

import contextlib
import netrc
import os
import re
import threading
import urllib.request
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

import urllib3

_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)
RETRIES = 4
# Debian files its packages by first letter, as in pool/main/t/tensorpipe.
_CONDA_TOKEN = re.compile(r"(?<!/main)(?<!/contrib)(?<!/non-free)/t/[\w-]{8,}/")


def redacted(text: str) -> str:
    """`text` without the passwords, conda tokens and queries of the addresses in it."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"\?[^\s'\")]+", "", _CONDA_TOKEN.sub("/t/.../", text))


class Client:
    def __init__(self, certificates: str = "") -> None:
        given = filter(None, (certificates, *map(os.environ.get, _CERTIFICATE_VARIABLES)))
        self._certificates = next(given, None)
        self._managers: dict[str, urllib3.PoolManager] = {}
        self._mutex = threading.Lock()

    def get(self, url: str, headers: Mapping[str, str] | None = None) -> urllib3.BaseHTTPResponse:
        """Start a GET, retrying until the reply's body begins. Raises urllib3's errors."""
        parts = urlsplit(url)
        sent = {"User-Agent": "store", **(headers or {})}
        if login := _login(url) or _netrc_login(parts.hostname or ""):
            sent |= urllib3.make_headers(basic_auth=login)
        retries = urllib3.Retry(
            total=None,
            connect=2,
            read=RETRIES,
            status=RETRIES,
            redirect=10,
            other=0,
            backoff_factor=0.2,
            status_forcelist=TRANSIENT_STATUSES,
            raise_on_status=False,
        )
        return self._manager(url).request(
            "GET",
            parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(),
            headers=sent,
            retries=retries,
            preload_content=False,
            decode_content=False,
            timeout=urllib3.Timeout(connect=20, read=180),
        )

    def _manager(self, url: str) -> urllib3.PoolManager:
        parts, proxies = urlsplit(url), urllib.request.getproxies()
        proxy = proxies.get(parts.scheme) or proxies.get("all") or ""
        if urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
            proxy = ""
        with self._mutex:
            if proxy not in self._managers:
                self._managers[proxy] = self._connect(proxy)
            return self._managers[proxy]

    def _connect(self, proxy: str) -> urllib3.PoolManager:
        if not proxy:
            return urllib3.PoolManager(maxsize=16, ca_certs=self._certificates)
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        headers = urllib3.make_headers(proxy_basic_auth=_login(proxy) or None)
        return urllib3.ProxyManager(
            proxy, maxsize=16, ca_certs=self._certificates, proxy_headers=headers
        )


def _login(url: str) -> str:
    parts = urlsplit(url)
    return f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else ""


def _netrc_login(host: str) -> str:
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if found := netrc.netrc(os.environ.get("NETRC")).hosts.get(host):
            return f"{found[0]}:{found[2]}"
    return ""
