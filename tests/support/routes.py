"""A web server on loopback whose answers a test writes as a function."""

import base64
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class RoutedServer(ThreadingHTTPServer):
    """`answer(path, headers)` gives a body, a status, or a status and its headers."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = answer
        self.requests = []


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        given = self.server.answer(self.path, self.headers)
        body = given if isinstance(given, bytes) else b""
        status, headers = given if isinstance(given, tuple) else (200 if body else given, {})
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def behind_login(login, files):
    """An answer that serves `files`, by path, only to those who give `login`."""
    return lambda path, headers: (
        files.get(path, 404) if headers["Authorization"] == basic(login) else 401
    )


def with_login(url, login):
    return url.replace("//", f"//{login}@", 1)
