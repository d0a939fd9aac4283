"""Run uv's solver over an index that this process serves on loopback.

So uv never sees a registry's address or login, and mirrors, proxies and retries work as for every
other download. uv chooses versions only: each version is offered as one wheel for any platform.
"""

import contextlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from packaging.version import Version
from uv import find_uv_bin

from store.base.disk import read_bytes, write_new
from store.context import Context
from store.errors import StoreError
from store.progress import Bar
from store.registries.pypi.offered_versions import OfferedVersions
from store.registries.solver_types import UnsolvableError

_MAX_LINES = 24
# uv exits with this if the requirements conflict, and with 2 for an error of its own.
_NO_SOLUTION = 1


def choose_versions(
    context: Context,
    index: OfferedVersions,
    python: str,
    wanted: Sequence[str],
    bounds: Sequence[str],
    preferred: Mapping[str, str],
) -> dict[str, Version]:
    """Run uv, and return a version for each package that the requirements `wanted` need.

    `bounds` are constraints, and `preferred` are versions to keep if possible. Raises
    UnsolvableError with uv's message.
    """
    earlier = [f"{name}=={version}" for name, version in preferred.items()]
    with (
        context.store.scratch() as scratch,
        context.reporter.bar("solving") as bar,
        _serving(index, bar) as server,
    ):
        for name, lines in (("wanted", wanted), ("bounds", bounds), ("chosen", earlier)):
            write_new(f"{scratch}/{name}.txt", "\n".join(lines).encode())
        command = [find_uv_bin(), "pip", "compile", "wanted.txt", "--constraints=bounds.txt"]
        command += ["--output-file=chosen.txt", "--no-header", "--no-annotate", "--no-config"]
        command += ["--no-build", "--no-python-downloads", "--cache-dir=cache", "--color=never"]
        command += [f"--python={sys.executable}", f"--python-version={python}", "--quiet"]
        # None of the user's variables: they would name other indexes, or a proxy.
        variables = {"UV_DEFAULT_INDEX": server.url, "UV_HTTP_TIMEOUT": "86400", "UV_NO_WRAP": "1"}
        variables |= {"UV_CONCURRENT_DOWNLOADS": "32", "UV_HTTP_RETRIES": "0", "HOME": scratch}
        variables |= {key: os.environ[key] for key in ("LD_LIBRARY_PATH",) if key in os.environ}
        done = subprocess.run(
            command, cwd=scratch, env=variables, capture_output=True, text=True, errors="replace"
        )
        if done.returncode == 0:
            pins = (
                line.split("==") for line in read_bytes(f"{scratch}/chosen.txt").decode().split()
            )
            return {name: Version(version) for name, version in pins}
    if server.errors:
        raise server.errors[0]
    said = done.stderr.replace(server.url, "the index").strip()
    if done.returncode != _NO_SOLUTION:
        raise StoreError("solver", f"uv failed: {said}", "check that uv is installed whole")
    lines = [line.strip() for line in said.splitlines() if line.strip()]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES // 2 : -_MAX_LINES // 2] = ["..."]
    raise UnsolvableError("\n".join(["uv says:", *(f"  {line}" for line in lines)]))


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, index: OfferedVersions, bar: Bar) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.index, self._bar = index, bar
        # Whether each package that uv has asked for has had its requirements read.
        self._read: dict[str, bool] = {}
        self.errors: list[Exception] = []
        # Other users of this machine can reach the port, and must not read a private index.
        self.top = f"/{os.urandom(16).hex()}"
        self.url = f"http://127.0.0.1:{self.server_port}{self.top}"

    def handle_error(self, *_: object) -> None:
        """Ignore broken connections: uv hangs up on requests that it no longer needs."""

    def answer(self, path: str) -> str | None:
        found = re.fullmatch(rf"{self.top}/([a-z0-9-]+)/(?:\w+-([^-]+)-.*\.metadata)?", path)
        if not found:
            return None
        name = found[1]
        if found[2]:
            text = self.index.metadata(name, Version(found[2]))
            self._count(name, is_read=True)
            return text
        self._count(name, is_read=False)
        files = [
            f"{name.replace('-', '_')}-{v}-py3-none-any.whl" for v in self.index.versions(name)
        ]
        return "".join(f'<a href="{f}" data-core-metadata="true">{f}</a>\n' for f in files) or None

    def _count(self, name: str, is_read: bool) -> None:
        self._read[name] = is_read
        self._bar.done, self._bar.total = sum(self._read.copy().values()), len(self._read)
        self._bar.summary = f"read {self._bar.done} of the {self._bar.total} packages found so far"


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        try:
            text = self.server.answer(self.path)
        except Exception as error:
            self.server.errors.append(error)
            self.send_error(500)
            return
        body = (text or "").encode()
        self.send_response(200 if text else 404)
        self.send_header("Content-Type", "text/html")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def _serving(index: OfferedVersions, bar: Bar) -> Iterator[_Server]:
    with _Server(index, bar) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
