"""Real nginx and SeaweedFS on loopback, and a relay that spoils chosen requests to them."""

import contextlib
import json
import os
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from pathlib import Path

import psutil
import urllib3

S3_CREDENTIALS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "secret-of-the-tester"}
_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t;
    server {{
        listen 127.0.0.1:{port};
        location /ranges/ {{ alias "{root}/"; }}
        location /whole/ {{ alias "{root}/"; max_ranges 0; }}
    }}
}}
"""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [opened.getsockname()[1] for opened in sockets]


@contextlib.contextmanager
def nginx(folder, root):
    """Yields the port. `root` is served below /ranges/, and without ranges below /whole/."""
    (port,) = free_ports(1)
    Path(folder, "nginx.conf").write_text(_NGINX.format(port=port, root=root))
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "install the packages of .ci/packages/cache.txt"
    command = [program, "-e", "stderr", "-p", folder, "-c", "nginx.conf"]
    with _running(command, folder, lambda: socket.create_connection(("127.0.0.1", port)).close()):
        yield port


@contextlib.contextmanager
def seaweedfs(program, folder):
    """Yields the S3 port of a server that has the bucket `builds`."""
    import obstore.store

    names = [f"{s}.port{end}" for s in ("master", "volume", "filer", "s3") for end in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    access, secret = S3_CREDENTIALS.values()
    user = {"name": "tester", "credentials": [{"accessKey": access, "secretKey": secret}]}
    Path(folder, "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    command = [program, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += ["-s3.config=s3.json", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=5000", "-volume.max=20", "-master.peers=none"]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    command += [f"-{name}={port}" for name, port in ports.items()]

    def ready():
        urllib3.request("POST", f"http://127.0.0.1:{ports['filer.port']}/buckets/builds/")
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        keys = {"access_key_id": access, "secret_access_key": secret}
        options = {"endpoint": endpoint, "client_options": {"allow_http": True}}
        obstore.store.S3Store("builds", **keys, **options).put("ready", b"x" * 10000)

    with _running(command, folder, ready):
        yield ports["s3.port"]


@contextlib.contextmanager
def _running(command, folder, ready):
    log = Path(folder, "log")
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 180
        while True:
            try:
                ready()
                break
            except Exception as error:
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, f"{error}\n{log.read_text()[-3000:]}"
                time.sleep(0.2)
        sockets = psutil.Process(process.pid).net_connections()
        ends = {end.ip for found in sockets for end in (found.laddr, found.raddr) if end}
        assert ends == {"127.0.0.1"}, f"{command[0]} must keep to loopback: {sockets}"
        yield
    finally:
        process.kill()
        process.wait()


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to `port` on loopback, and notes each request's first line.

    Each request whose first line holds `target` uses up one of `faults`: a status, "cut",
    "hold" (never answered), a function to call first, or None.
    """

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Passing)
        self.behind = port
        self.port = self.server_address[1]
        self.target, self.faults = "", []
        self.requests = []
        self.sizes = []
        self.holding = threading.Event()


class _Passing(socketserver.BaseRequestHandler):
    allowed = None

    def handle(self):
        with (
            socket.create_connection(("127.0.0.1", self.server.behind)) as behind,
            contextlib.suppress(OSError),
        ):
            threading.Thread(target=self._answer, args=(behind,), daemon=True).start()
            try:
                self._ask(behind)
            finally:
                behind.shutdown(socket.SHUT_RDWR)

    def _ask(self, behind):
        relay = self.server
        while data := self.request.recv(1 << 16):
            relay.sizes.append(len(data))
            if data.startswith((b"GET /", b"PUT /", b"DELETE /")):
                relay.requests.append(line := data.partition(b"\r")[0].decode())
                fault = relay.faults.pop(0) if relay.faults and relay.target in line else None
                if callable(fault):
                    fault()
                elif fault == "cut" and line.startswith("GET"):
                    self.allowed = 2000
                elif fault == "cut":
                    return
                elif fault:
                    self._refuse(fault)
                    return
            behind.sendall(data)

    def _refuse(self, fault):
        if fault == "hold":
            self.server.holding.set()
        else:
            reply = f"HTTP/1.1 {fault} Fault\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            self.request.sendall(reply.encode())
        while self.request.recv(1 << 16):
            pass

    def _answer(self, behind):
        with contextlib.suppress(OSError):
            while data := behind.recv(1 << 16):
                self.server.sizes.append(len(data))
                self.request.sendall(data[: self.allowed])
                if self.allowed is not None:
                    if (left := self.allowed - len(data)) <= 0:
                        break
                    self.allowed = left
            self.request.shutdown(socket.SHUT_RDWR)
