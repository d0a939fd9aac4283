"""A cluster without TLS is refused, unless all of it is on loopback."""

import sys

import pytest

from derivations.errors import Error
from store.build.options import Cluster
from store.cache.format.signing_keys import generate_key
from store.cluster import connection
from store.cluster.address_checks import check_cluster
from store.cluster.messages import Resources
from store.progress import LineReporter
from tests.support.driver import REPOSITORY, output_of

# Runs the command in a process where any use of the network, a look-up included, is fatal.
WITHOUT_NETWORK = """
import os, sys, cli
sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(99))
sys.stderr = sys.stdout
print(cli.main(sys.argv[1:]))
"""


@pytest.mark.parametrize(
    "address", ["tcp://head.invalid:8786", "head.invalid:8786", "tcp://192.0.2.1:8786"]
)
def test_another_machine_is_refused_before_any_connection(empty_store, idle_cluster, address):
    empty_store.recipe("app")
    empty_store.settings.write_text(idle_cluster.settings)
    command = [sys.executable, "-c", WITHOUT_NETWORK, "realise", "app", "--cluster", address]
    said = output_of(*command, env=empty_store.environment(), cwd=REPOSITORY)
    assert f"{address} is not on this machine's loopback and has no TLS" in said
    assert said.endswith("\n2")


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "[2001:db8::1]", "127.0.0.1.invalid"])
def test_a_host_that_only_looks_local_is_refused(host):
    with pytest.raises(Error, match="has no TLS"):
        check_cluster(Cluster(f"tcp://{host}:8786"))


@pytest.mark.parametrize(
    "address", ["tcp://127.0.0.1:1", "localhost:1", "tcp://[::1]:1", "tls://head.invalid:1"]
)
def test_loopback_and_tls_are_accepted(address):
    assert check_cluster(Cluster(address)) is None


class MockClient:
    """Stands for Dask's client, since a real cluster here may listen only on loopback."""

    def __init__(self, *_, answer=None, **__):
        self.answer, self.asked = answer, []

    def scheduler_info(self):
        return {"address": "tcp://192.0.2.1:8786"}

    def run(self, *_, workers, **__):
        self.asked += workers
        return dict.fromkeys(workers, self.answer)

    def close(self):
        pass


def test_a_scheduler_that_also_listens_elsewhere_is_refused(monkeypatch):
    monkeypatch.setattr(connection.distributed, "Client", MockClient)
    with (
        pytest.raises(Error, match=r"192\.0\.2\.1:8786 is not on this machine's loopback"),
        connection.connected(Cluster("tcp://127.0.0.1:8786")),
    ):
        pass


def test_a_worker_on_another_machine_is_skipped(empty_store, tmp_path, capsys):
    generate_key(key := f"{tmp_path}/key")
    near, far = "tcp://127.0.0.1:1", "tcp://192.0.2.1:1"
    with empty_store.context(signing_key=key, trusted_keys=(f"{key}.pub",)) as context:
        context.reporter = LineReporter()
        client = MockClient(answer=(Resources(1, 1), *connection.key_ids(context.settings)))
        workers = connection.Workers(context, client)
        workers.refresh({near, far})
    assert list(workers.shares) == client.asked == [near]
    assert f"the worker {far} is not on this machine's loopback" in capsys.readouterr().err
