"""Open, publish and abort the transactions of a CVMFS repository, and keep its mount current."""

import contextlib
import errno
import itertools
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence

import msgspec

from derivations.errors import Error
from store.base import disk, file_locks
from store.base.files_with_format_version import read_if_undamaged
from store.base.templates import template_path
from store.context import Context
from store.errors import StoreError, refusal
from store.publish.cvmfs_server import (
    PROGRAM,
    Reply,
    mounted_revision,
    newest_revision,
    read_configuration,
    run_to_its_end,
    server,
)
from store.publish.destination import Timeout

CLAIM_FORMAT = 1
_ABORT_PAUSES = (1, 4, 10)
# How often we retry at once when another host has published just before us.
_FREE_RETRIES = 3
_NOT_OPEN = "is not in a transaction"
_STILL_PUBLISHING = "Could not acquire lock"
_FILES_OPEN = (
    "open read-only file descriptors",
    "Open writable file descriptors",
    "target is busy",
)
_HINTS = {
    "Unable to find the configuration": "run this on a publisher of that repository",
    "No write permission": "run this as the repository's owner",
    "non-existing path": "a directory above the area has just been removed; retry",
    "Current working directory is in": "leave the repository's mount, then retry",
    "is already in use": "choose another --tag",
    "expired": "sign the whitelist again with `cvmfs_server resign {name}` on the stratum 0",
    "Failed to mount": "`cvmfs_server transaction {name}` says why; its whitelist may have expired",
}


class _Claim(msgspec.Struct, frozen=True):
    """Identifies the CVMFS transaction that we opened, by the inode and time of its flag file."""

    format: int
    inode: int
    modified: str


class Publisher:
    """Runs this host's transactions on the CVMFS repository `name`.

    Its lock and its note of the open transaction lie in the repository's spool directory, so all
    stores of a host share them.
    """

    def __init__(self, context: Context, name: str, timeout: Timeout) -> None:
        self.name = name
        self.configuration = read_configuration(name)
        self._context = context
        self._timeout = timeout
        self._is_open = False
        spool = self.configuration.spool
        self._flag = f"{spool}/in_transaction.lock"
        self._claim = f"{spool}/store-claim.json"
        self._lock = f"{spool}/store.lock"

    @property
    def may_publish(self) -> bool:
        return os.access(self.configuration.spool, os.W_OK)

    def require_may_publish(self) -> None:
        hint = "run this on a publisher, or use a directory"
        if not shutil.which(PROGRAM):
            raise refusal(f"{PROGRAM} is not on PATH", hint)
        if not os.path.isdir(self.configuration.spool):
            raise refusal(f"this host is no publisher of {self.name}", hint)
        if not self.may_publish:
            hint = f"run this as its owner {self.configuration.owner}".rstrip()
            raise refusal(f"this user may not publish to {self.name}", hint)

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Return the lock that keeps this host's other `store` commands from remounting CVMFS."""
        cause = f"another command on this host is changing {self.name}"
        return file_locks.locked(self._lock, waiting=lambda: self._timeout.wait(cause))

    def is_current(self) -> bool:
        """Return whether the CVMFS mount shows the newest revision, or a checked-out branch."""
        settings = self.configuration
        if not settings.stratum0:
            return True
        if (mounted := mounted_revision(settings)) is None:
            return False
        if os.path.exists(f"{settings.spool}/checkout"):
            return True
        return mounted == newest_revision(self._context, settings)

    def catch_up(self) -> None:
        """Remount the CVMFS repository if its server has a newer revision. Call under `locked`."""
        while not self.is_current():
            self.abort_earlier()
            # `mount` would replace the revision on which an open transaction rests.
            if os.path.exists(self._flag):
                self._wait_for_other("another transaction is already open")
            elif not (reply := server("mount", self.name)).status:
                return
            elif not self._waited_for_files(reply):
                raise self._failure("mount", reply)

    def show_published(self) -> None:
        """Remount the CVMFS repository, as publishing through a gateway leaves the old revision."""
        if self.configuration.gateway and not os.path.exists(self._flag):
            # If this fails, the next command catches up.
            server("mount", self.name)

    @contextlib.contextmanager
    def transaction(self, leases: Callable[[], Sequence[str]]) -> Iterator[str]:
        """Open a CVMFS transaction, and abort it afterwards unless the block has called `publish`.

        It is opened on the first of the directories `leases()` that CVMFS grants, which is yielded.
        Call under `locked`.
        """
        try:
            yield self._open(leases)
        except BaseException as error:
            if problem := self._close():
                raise self._left_open(problem, error) from None
            raise
        if problem := self._close():
            raise self._left_open(problem)

    def publish(self, tag: str) -> None:
        while True:
            if self._is_ours() is False:
                problem = f"someone else has ended our transaction on {self.name}"
                raise StoreError("transaction-lost", problem, "retry")
            reply = server("publish", *(("-a", tag) if tag else ()), self.name)
            self._is_open = bool(reply.status) and _NOT_OPEN not in reply.text
            if not reply.status:
                return
            if not self._waited_for_files(reply):
                raise self._failure("publish", reply)

    def abort_earlier(self) -> None:
        """Abort a CVMFS transaction that a killed command left open. Call under `locked`."""
        while self._is_ours():
            self._context.reporter.event(self.name, "aborting a transaction that we left open")
            if (reply := server("abort", "-f", self.name)).status and self._is_ours():
                if _STILL_PUBLISHING not in reply.text:
                    raise self._failure("abort", reply)
                self._timeout.wait(f"an earlier run is still publishing to {self.name}")

    def _open(self, leases: Callable[[], Sequence[str]]) -> str:
        """Open a CVMFS transaction on one of the directories `leases()`, and return which.

        It does its own waiting, as `cvmfs_server transaction -t` would outlive this process.
        """
        overtaken = itertools.count(1)
        while True:
            self.abort_earlier()
            lease, reply = self._ask(leases())
            if reply.status in (errno.EEXIST, errno.EBUSY):
                self._wait_for_other(reply.text.strip().rpartition("\n")[2])
                continue
            if reply.status and self._waited_for_files(reply):
                continue
            self._is_open = not reply.status
            if reply.status and (reply.status != errno.ENOENT or lease == leases()[-1]):
                raise self._failure("transaction", reply)
            # CVMFS mounts the newest revision before it takes the lease. A gateway would replace
            # whole catalogs with ours, and drop in silence what was published between the two.
            if self._is_open and (not self.configuration.gateway or self.is_current()):
                return lease
            if problem := self._close():
                raise self._left_open(problem)
            if next(overtaken) > _FREE_RETRIES:
                self._timeout.wait(f"other hosts keep publishing to {self.name}")

    def _ask(self, leases: Sequence[str]) -> tuple[str, Reply]:
        script = template_path("publish", "open.sh")
        for lease in leases:
            address = f"{self.name}/{lease}".rstrip("/")
            try:
                reply = run_to_its_end(["sh", script, address, self._flag, self._claim])
            except KeyboardInterrupt:
                self.abort_earlier()
                raise
            # That is how CVMFS words any refusal, such as of a directory outside the key's.
            if "cannot parse session token" not in reply.text:
                break
        return lease, reply

    def _wait_for_other(self, cause: str) -> None:
        self._timeout.wait(
            f"{self.name} is busy: {cause}",
            f"; if you know that it is abandoned, run `{PROGRAM} abort -f {self.name}` on its host",
        )

    def _waited_for_files(self, reply: Reply) -> bool:
        """If `reply` says that open files prevent a remount, wait a moment and return True."""
        if not any(text in reply.text for text in _FILES_OPEN):
            return False
        mount = self.configuration.mount
        self._timeout.wait(f"a process has a file open in {mount}", f"; `lsof {mount}` names it")
        return True

    def _is_ours(self) -> bool | None:
        """Return whether the last CVMFS transaction that we opened is open, or None if unknown."""
        claim = read_if_undamaged(self._claim, _Claim, "claim", CLAIM_FORMAT)
        if claim is None:
            return None
        try:
            flag = os.lstat(self._flag)
        except FileNotFoundError:
            return False
        seconds, rest = divmod(flag.st_mtime_ns, 10**9)
        return claim == _Claim(CLAIM_FORMAT, flag.st_ino, f"{seconds}.{rest:09}")

    def _close(self) -> str:
        """Abort this command's CVMFS transaction if it is open. Return an error text, or ""."""
        was_open, self._is_open = self._is_open, False
        for pause in (*_ABORT_PAUSES, None):
            if not was_open or self._is_ours() is False:
                break
            reply = server("abort", "-f", self.name)
            if not reply.status or _NOT_OPEN in reply.text:
                break
            if pause is None or _STILL_PUBLISHING not in reply.text:
                return reply.quoted("abort")
            time.sleep(pause)
        if not self._is_ours():
            disk.remove_tree(self._claim)
        return ""

    def _left_open(self, problem: str, cause: BaseException | None = None) -> BaseException:
        if cause and not isinstance(cause, Error | OSError | KeyboardInterrupt):
            cause.add_note(problem)
            return cause
        first = f"{str(cause) or 'interrupted'}\nand then " if cause else ""
        how = "a rerun aborts it, as does" if self._is_ours() else "run"
        return StoreError(
            "abort-failed",
            first + problem,
            f"our transaction is still open; {how} `{PROGRAM} abort -f {self.name}`",
        )

    def _failure(self, what: str, reply: Reply) -> StoreError:
        hints = (hint.format(name=self.name) for text, hint in _HINTS.items() if text in reply.text)
        return StoreError("cvmfs", reply.quoted(what), next(hints, "fix that, then retry"))
