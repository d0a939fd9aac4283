"""Reach a Dask scheduler, and know which of its workers can build."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import distributed

from derivations.errors import InputError
from store.build.options import Cluster
from store.cluster.address_checks import USE_TLS, exposure_of
from store.cluster.binary_cache_settings import key_ids
from store.cluster.messages import PROTOCOL, Resources
from store.cluster.worker import register
from store.context import Context
from store.errors import StoreError


@contextlib.contextmanager
def connected(cluster: Cluster) -> Iterator[Any]:
    """Yield a Dask client for `cluster`, whose address `check_cluster` must have accepted."""
    files = {"tls_ca_file": cluster.ca_file, "tls_client_cert": cluster.cert}
    files = {k: v for k, v in (files | {"tls_client_key": cluster.key}).items() if v}
    # Dask logs tracebacks for what we report in a line.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    dask: Any = distributed
    try:
        client = dask.Client(cluster.address, security=dask.Security(**files), set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise StoreError(
            "cluster",
            f"cannot connect to {cluster.address}: {error.__cause__ or error}",
            "check that the scheduler runs there; for tls://, also --tls-ca-file, --tls-cert "
            "and --tls-key",
        ) from None
    try:
        # A scheduler that we reach on loopback may listen on every interface.
        if problem := exposure_of(client.scheduler_info().get("address", cluster.address)):
            raise InputError("no-tls", f"the scheduler's own address {problem}", USE_TLS)
        yield client
    finally:
        with contextlib.suppress(OSError):
            client.close()


def tasks_by_worker(cluster: Cluster, client: Any) -> dict[str, list[str]]:
    with contextlib.suppress(OSError):
        if client.status == "running":
            return dict(client.processing())
    raise StoreError(
        "cluster",
        f"the scheduler at {cluster.address} is gone",
        "start it and run again; what was finished is in the cache",
    )


class Workers:
    """Tracks which Dask workers can build. `shares` has their cores and memory, by address."""

    def __init__(self, context: Context, client: Any) -> None:
        self.shares: dict[str, Resources] = {}
        self._context = context
        self._client = client
        self._signer, self._trusted = key_ids(context.settings)
        self._unusable: dict[str, str] = {}

    def refresh(self, present: set[str]) -> None:
        """Register new workers and forget those not `present`. Raises if none can build."""
        self.shares = {name: share for name, share in self.shares.items() if name in present}
        self._unusable = {name: why for name, why in self._unusable.items() if name in present}
        if not (new := sorted(present - self.shares.keys() - self._unusable.keys())):
            return
        unusable = {name: f"the worker {why}" for name in new if (why := exposure_of(name))}
        answers = {}
        if safe := [name for name in new if name not in unusable]:
            answers = self._client.run(register, PROTOCOL, workers=safe, on_error="return")
        for name, answer in answers.items():
            if isinstance(answer, OSError):
                continue
            if why := self._problem(answer):
                unusable[name] = f"the worker {name} cannot build: {why}"
            else:
                self.shares[name] = answer[0]
        self._unusable |= unusable
        if self._unusable.keys() == present:
            first = next(iter(self._unusable.values()))
            raise StoreError("no-worker", first, "fix that where the workers start")
        for text in unusable.values():
            self._context.reporter.warn(text)

    def _problem(self, answer: tuple[Resources, str, list[str]] | str | BaseException) -> str:
        if isinstance(answer, Exception):
            return f"{answer}; install store there from its source, with `pip install '.[cluster]'`"
        if not isinstance(answer, tuple):
            return str(answer)
        _, signer, trusted = answer
        if signer not in self._trusted:
            return f"it signs with the key {signer}, which is not among trusted-keys here"
        if self._signer not in trusted:
            return f"our key {self._signer} is not among its trusted-keys"
        return ""
