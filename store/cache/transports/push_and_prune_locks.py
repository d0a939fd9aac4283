"""Keep a prune from running during a push to the same cache, on storage that has no locks.

Each writes a lease, and then looks for the other kind. So of two that start together, at least
one sees the other. Readers take no lease.
"""

import contextlib
import os
import random
import re
import socket
import threading
import time
from collections.abc import Iterator
from typing import Literal

from derivations import canonical
from store.base import disk
from store.cache.errors import CacheError, down
from store.cache.transports.base_class_and_directory import Writable
from store.context import Context

Purpose = Literal["push", "prune"]
# Seconds. A holder gives up after half the time for which the others wait.
EXPIRY = 600
_RENEWAL = 30
_LEASE = re.compile(r"leases/(push|prune)-([0-9a-f]{32})-([0-9]{1,9})-[0-9a-f]{8}")


@contextlib.contextmanager
def leased(context: Context, cache: Writable, purpose: Purpose) -> Iterator[None]:
    """Hold a lease (a lock that expires) on `cache`. Pushes may run together; a prune runs alone.

    In the block, a change to `cache` raises CacheError once the lease may have run out.
    """
    own = f"leases/{purpose}-{_machine()}-{os.getpid()}-{os.urandom(4).hex()}"
    done, unguarded = threading.Event(), cache.before_change
    renewed = 0.0

    def require_lease() -> None:
        if time.time() - renewed > EXPIRY / 2:
            hint = "run the command again, and do not suspend it"
            raise down(cache.label, f"this {purpose} could not renew its lease in time", hint)

    def renew() -> None:
        nonlocal renewed
        while not done.wait(_RENEWAL):
            with contextlib.suppress(CacheError):
                now = time.time()
                cache.write(own, b"")
                renewed = now

    renewer = threading.Thread(target=renew, daemon=True)
    try:
        renewed = _acquire(context, cache, purpose, own)
        cache.before_change = require_lease
        renewer.start()
        if cache.is_hidden_by_umask():
            context.reporter.warn(
                f"your umask keeps the readers of {cache.label} from what this writes; "
                "run `chmod -R a+rX` on the cache, and use the umask 022"
            )
        yield
    finally:
        done.set()
        if renewer.is_alive():
            renewer.join()
        cache.before_change = unguarded
        with contextlib.suppress(CacheError):
            cache.delete(own)
            cache.tidy("leases")


def _acquire(context: Context, cache: Writable, purpose: Purpose, own: str) -> float:
    """Write our lease file `own` to the cache until no other conflicts.

    Return when it was written.
    """
    told = False
    while True:
        written = time.time()
        cache.write(own, b"")
        if not (rivals := _rivals(cache, purpose, own)):
            return written
        prunes = [name for name in rivals if name.startswith("leases/prune-")]
        # A waiting prune keeps its lease, or a busy cache would never be pruned.
        if prunes and (purpose == "push" or min(prunes) < own):
            cache.delete(own)
        if not told:
            text = f"waiting for a {'prune of' if prunes else 'push to'} {cache.label}"
            context.reporter.event(purpose, f"{text} (up to {EXPIRY // 60} min if it was killed)")
            told = True
        context.stop_if_cancelled()
        time.sleep(random.uniform(0.5, 1.5))


def _rivals(cache: Writable, purpose: Purpose, own: str) -> list[str]:
    """Return the cache's lease files that a push or prune must wait for. Delete expired ones."""
    times, rivals = cache.times("leases"), []
    if own not in times:
        raise down(cache.label, "its listings lack what was just written")
    for name, written in times.items():
        if name != own and (lease := _LEASE.fullmatch(name)):
            is_dead = lease[2] == _machine() and _is_gone(int(lease[3]))
            # Both times are the storage's, so no machine's clock matters.
            if is_dead or times[own] - written > EXPIRY:
                cache.delete(name)
            elif "prune" in (purpose, lease[1]):
                rivals.append(name)
    return rivals


def _machine() -> str:
    """Return an id that is the same for all processes in this boot's process id namespace."""
    boot = disk.read_bytes("/proc/sys/kernel/random/boot_id").hex()
    return canonical.digest(
        "machine", [socket.gethostname(), boot, os.readlink("/proc/self/ns/pid")]
    )


def _is_gone(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
