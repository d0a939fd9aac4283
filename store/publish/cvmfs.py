"""An area in a CVMFS repository: each change is one transaction, and we end only our own."""

import contextlib
import errno
import os
import re
import shutil
import time
from collections.abc import Iterator

import msgspec

from derivations.errors import Error
from derivations.tree import is_inside
from store.base import disk
from store.base.records import read_if_sound
from store.base.templates import template_path
from store.context import Context
from store.errors import StoreError, refusal
from store.publish.destination import DEFAULT_WAIT, Change, Destination, OnCvmfs
from store.publish.editor import Editor
from store.publish.server import PROGRAM, Reply, read_configuration, run_to_its_end, server

CLAIM_FORMAT = 1
_ABORT_PAUSES = (1, 4, 10)
_NOT_OPEN = "is not in a transaction"
_HINTS = {
    "Unable to find the configuration": "run this on a publisher of that repository",
    "No write permission": "run this as the repository's owner",
    "non-existing path": "a folder above the area has just been removed; run again",
    "Current working directory is in": "leave the repository's mount, then run again",
    "Open writable file descriptors": "end the program that writes there, then run again",
    "is already in use": "choose another --tag",
}


class _Claim(msgspec.Struct, frozen=True):
    """CVMFS doesn't say who opened a transaction, but makes a new flag file for each."""

    format: int
    inode: int
    modified: str


class Repository(Destination):
    """`address` is `REPO` or `REPO/SUB`."""

    def __init__(
        self, context: Context, address: str, tag: str = "", wait: float = DEFAULT_WAIT
    ) -> None:
        self.name, _, self._sub = address.removeprefix("/cvmfs/").rstrip("/").partition("/")
        if not re.fullmatch(r"\w[\w.-]*", self.name, re.ASCII) or not is_inside(self._sub or "x"):
            raise refusal(f"--cvmfs cannot be {address!r}", "write REPO or REPO/SUB/FOLDER")
        # cvmfs_server hands a tag to a shell unquoted.
        if tag and not re.fullmatch(r"\w[\w./+:@-]*", tag, re.ASCII):
            hint = "start with a letter or digit, and use only those and . _ - / + : @"
            raise refusal(f"--tag cannot be {tag!r}", hint)
        self._configuration = read_configuration(self.name)
        mount, spool = self._configuration.mount, self._configuration.spool
        if not os.path.isdir(mount):
            raise refusal(f"no repository is mounted at {mount}", "check the name after --cvmfs")
        super().__init__(context, f"{mount}/{self._sub}", wait=wait)
        if not f"{self.folder}/".startswith(f"{mount}/"):
            raise refusal(f"{address} is a link to {self.folder}", "name that repository instead")
        self._sub = self.folder.removeprefix(mount).lstrip("/")
        # The mount also shows what an open transaction has written, which may never be published.
        self._revision = f"{spool}/rdonly" if os.path.isdir(f"{spool}/rdonly") else mount
        self.published = os.path.normpath(f"{self._revision}/{self._sub}")
        self._tag = tag
        self._is_open = False
        self._flag = f"{spool}/in_transaction.lock"
        self._claim = f"{context.store.own_state}/cvmfs/{self.name}.json"
        self._lock = f"{context.store.own_state}/locks/cvmfs-{self.name}"

    def on_cvmfs(self, prefix: str) -> OnCvmfs:
        return OnCvmfs(self._sub, self._configuration.limits, self._revision)

    def _recover(self) -> None:
        if not shutil.which(PROGRAM):
            raise refusal(f"{PROGRAM} is not on PATH", "run this on a publisher, or use a folder")
        if os.path.exists(self._claim):
            with disk.locked_if_free(self._lock) as free:
                if free:
                    self._abort_earlier()

    def _is_settled(self) -> bool:
        if self._revision != self._configuration.mount:
            return True
        lines = server("list").text.splitlines()
        return not any(s.startswith(f"{self.name} (") and "in transaction" in s for s in lines)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        self._check_before_opening()
        with self._locked(self._lock):
            self._open()
            try:
                yield
            except BaseException as error:
                if problem := self._close():
                    raise self._left_open(problem, error) from None
                raise
            if problem := self._close():
                raise self._left_open(problem)

    def _apply(self, change: Change) -> None:
        change.apply(Editor(self.folder, durable=False))
        if self._is_ours() is False:
            raise StoreError(
                "transaction-lost",
                f"someone else has ended our transaction on {self.name}",
                "run again",
            )
        self.context.reporter.event(self.name, "publishing the transaction")
        reply = server("publish", *(("-a", self._tag) if self._tag else ()), self.name)
        self._is_open = bool(reply.status) and _NOT_OPEN not in reply.text
        if reply.status:
            raise _failure("publish", reply)

    def _check_before_opening(self) -> None:
        mount = self._configuration.mount
        with contextlib.suppress(FileNotFoundError):
            if f"{os.getcwd()}/".startswith(f"{mount}/"):
                raise refusal(
                    f"the working directory is in {mount}, which publishing must mount anew",
                    "cd out of it, then run again",
                )
        listed = server("tag", "-l", "-x", self.name).text.splitlines() if self._tag else ()
        if any(line.partition(" ")[0] == self._tag for line in listed):
            raise refusal(f"{self.name} already has the tag {self._tag}", "choose another --tag")

    def _open(self) -> None:
        """We wait here and not with `-t`: that would go on, and open one, after we are killed."""
        os.makedirs(os.path.dirname(self._claim), exist_ok=True)
        script = template_path("publish", "open.sh")
        while True:
            self._abort_earlier()
            try:
                reply = run_to_its_end(["sh", script, self._lease(), self._flag, self._claim])
            except KeyboardInterrupt:
                self._abort_earlier()
                raise
            if not reply.status:
                self._is_open = True
                return
            if reply.status not in (errno.EEXIST, errno.EBUSY):
                raise _failure("transaction", reply)
            self._patience.wait(
                f"{self.name} is busy: {reply.text.strip()}",
                f"; if you know that it is abandoned, run `{PROGRAM} abort -f {self.name}`",
            )

    def _lease(self) -> str:
        """A lease's parent must exist."""
        sub = self._sub
        while not os.path.isdir(f"{self._revision}/{os.path.dirname(sub)}") and sub:
            sub = os.path.dirname(sub)
        return f"{self.name}/{sub}".rstrip("/")

    def _is_ours(self) -> bool | None:
        """Whether the transaction that we opened last is still open; None if we can't tell."""
        claim = read_if_sound(self._claim, _Claim, "claim", CLAIM_FORMAT)
        if claim is None:
            return None
        try:
            flag = os.lstat(self._flag)
        except FileNotFoundError:
            return False
        seconds, rest = divmod(flag.st_mtime_ns, 10**9)
        return claim == _Claim(CLAIM_FORMAT, flag.st_ino, f"{seconds}.{rest:09}")

    def _abort_earlier(self) -> None:
        """The caller holds the lock, so whoever left a claim is dead."""
        while self._is_ours():
            self.context.reporter.event(self.name, "aborting a transaction that we left open")
            if (reply := server("abort", "-f", self.name)).status and self._is_ours():
                if not _is_publishing(reply):
                    raise _failure("abort", reply)
                self._patience.wait(f"an earlier run is still publishing to {self.name}")

    def _close(self) -> str:
        """Abort the transaction that this run opened, if it is open. Returns what went wrong."""
        for pause in (*_ABORT_PAUSES, None):
            if not self._is_open or self._is_ours() is False:
                break
            reply = server("abort", "-f", self.name)
            if not reply.status or _NOT_OPEN in reply.text:
                break
            if pause is None or not _is_publishing(reply):
                return reply.quoted("abort")
            time.sleep(pause)
        disk.remove_tree(self._claim)
        return ""

    def _left_open(self, problem: str, cause: BaseException | None = None) -> BaseException:
        if cause and not isinstance(cause, Error | OSError | KeyboardInterrupt):
            cause.add_note(problem)
            return cause
        first = f"{str(cause) or 'interrupted'}\nand then " if cause else ""
        way = "a rerun aborts it, as does" if self._is_ours() else "run"
        return StoreError(
            "abort-failed",
            first + problem,
            f"our transaction is still open; {way} `{PROGRAM} abort -f {self.name}`",
        )


def _is_publishing(reply: Reply) -> bool:
    return "Could not acquire lock" in reply.text


def _failure(what: str, reply: Reply) -> StoreError:
    hints = (hint for text, hint in _HINTS.items() if text in reply.text)
    return StoreError("cvmfs", reply.quoted(what), next(hints, "mend that, then run again"))
