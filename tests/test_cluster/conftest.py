"""A real Dask scheduler and three workers on loopback, over TLS, each worker with its own store."""

import datetime
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from store.base.disk import remove_tree
from store.cache.format.signing_keys import generate_key
from tests.support.driver import REPOSITORY, Driver


def certificate(folder):
    """Writes one that is its own authority, and returns Dask's flags for it."""
    folder.mkdir()
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    (folder / "cert").write_bytes(made.sign(key, hashes.SHA256()).public_bytes(pem))
    form = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "key").write_bytes(key.private_bytes(pem, *form))
    cert = folder / "cert"
    return ["--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", folder / "key"]


class Cluster:
    def __init__(self, folder, cache):
        self.folder, self.cache = folder, cache
        self.tls = certificate(folder / "tls")
        generate_key(key := f"{folder}/key")
        self.settings = (
            f'push-to = "{folder}/cache"\nsigning-key = "{key}"\ntrusted-keys = ["{key}.pub"]\n'
        )
        self.processes, self.workers = [], {}

    def start(self):
        file = self.folder / "scheduler.json"
        machine = Driver(self.folder / "none", self.cache, self.folder / "scheduler")
        self._node(machine, "scheduler", "--port", "0", "--scheduler-file", file)
        self.until(lambda: file.exists() and file.read_text().strip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.flags = ["--cluster", self.address, *self.tls]
        for name in ("one", "two", "three"):
            self.add_worker(name)
        for machine, _ in self.workers.values():
            log = machine.settings.with_name("log")
            self.until(lambda log=log: "Registered to" in log.read_text())

    def add_worker(self, name):
        machine = Driver(self.folder / name / "store", self.cache, self.folder / name)
        machine.settings.write_text(f"jobs = 2\n{self.settings}")
        flags = ["--name", name, "--nthreads", "2", "--memory-limit", "2GB", "--no-nanny"]
        self.workers[name] = machine, self._node(machine, "worker", self.address, *flags)

    def until(self, condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return result

    def _node(self, machine, *words):
        local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        command = [sys.executable, Path(__file__).with_name("node.py"), *words, *local, *self.tls]
        variables = machine.environment() | {
            "PYTHONPATH": str(REPOSITORY),
            "DASK_TEMPORARY_DIRECTORY": str(machine.settings.parent),
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
            "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
        }
        with open(machine.settings.with_name("log"), "w") as log:
            process = subprocess.Popen(command, env=variables, stdout=log, stderr=log)
        self.processes.append(process)
        return process


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, shared_cache):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), shared_cache)
    try:
        cluster.start()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
        for machine, _ in cluster.workers.values():
            remove_tree(str(machine.root))


@pytest.fixture
def idle_cluster(tmp_path_factory, shared_cache):
    """Keys, certificates and a cache, with no scheduler or worker."""
    return Cluster(tmp_path_factory.mktemp("cluster"), shared_cache)


@pytest.fixture
def stranger(tmp_path):
    """Flags with a certificate that the cluster does not know."""
    return certificate(tmp_path / "stranger")
