"""Check that a Dask address is well formed and safe, without connecting or using DNS."""

import ipaddress
import os
import re

from derivations.errors import InputError
from store.build.options import Cluster

_ADDRESS = re.compile(r"(?:(tcp|tls)://)?(\[[0-9a-fA-F:]+\]|[\w.-]+):(\d{1,5})", re.ASCII)
USE_TLS = "start the cluster with TLS, or with --host 127.0.0.1 if it is for this machine alone"


def check_cluster(cluster: Cluster) -> None:
    """Raise InputError for a bad address or TLS file, and for another machine without TLS."""
    found = _ADDRESS.fullmatch(cluster.address)
    if not found or int(found[3]) > 65535:
        hint = "write tls://HOST:PORT or tcp://127.0.0.1:PORT, as the scheduler prints it"
        raise InputError("bad-address", "what --cluster gives is not a scheduler's address", hint)
    files = [file for file in (cluster.ca_file, cluster.cert, cluster.key) if file]
    if files and found[1] != "tls":
        raise InputError("usage", f"{cluster.address} does not use TLS", "write tls://HOST:PORT")
    if problem := exposure_of(cluster.address):
        raise InputError("no-tls", problem, USE_TLS)
    for file in files:
        if not os.path.isfile(file):
            raise InputError("bad-key", f"{file} is not a file", "check the --tls flags")


def exposure_of(address: str) -> str:
    """Return why a Dask `address` is unsafe, or "" if it uses TLS or is on this machine."""
    found = _ADDRESS.fullmatch(address)
    if address.startswith(("tls://", "inproc://")) or (found and _is_loopback(found[2])):
        return ""
    return (
        f"{address} is not on this machine's loopback and has no TLS, "
        "so anyone who reaches it can use the workers' signing keys"
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
