"""The directory that packages are published to, and the locks that let one command change it."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from derivations.errors import require_utf8
from store.base import file_locks
from store.base.detect_directory_kind import AREA_RECORD, require_kind
from store.base.units import time_text
from store.context import Context
from store.errors import StoreError, refusal
from store.objects.manifest import GENERATED
from store.objects.published_area import FORMAT, LOCK_FILE, WORK, Area, read_area
from store.publish.atomic_changes import Editor
from store.publish.cvmfs_server import CvmfsLimits

DEFAULT_WAIT = 600


class Change(Protocol):
    """A planned change to a published directory: adding packages, or removing old ones."""

    @property
    def is_empty(self) -> bool: ...

    @property
    def ends_area(self) -> bool:
        """Whether the change removes everything that was published in the directory."""

    def apply(self, editor: Editor) -> None: ...


AnyChange = TypeVar("AnyChange", bound=Change)


class OnCvmfs(NamedTuple):
    """Where on CVMFS packages are published: the directory `sub` of the repository at `mount`.

    `root` is a mount of the last published revision. `root` and `mount` are empty if we only write
    a directory that someone will copy to CVMFS.
    """

    sub: str
    limits: CvmfsLimits = CvmfsLimits()
    root: str = ""
    mount: str = ""


class Timeout:
    """One time limit, in seconds, for all the waits of a command together."""

    def __init__(self, context: Context, seconds: float) -> None:
        self._context = context
        self._seconds = seconds
        self._waited = 0.0
        self._cause = ""

    def wait(self, cause: str, hint: str = "") -> None:
        """Report `cause`, and sleep before another try. Raises StoreError if time is up."""
        self._context.stop_if_cancelled()
        if self._waited >= self._seconds:
            raise StoreError(
                "busy",
                f"gave up after {time_text(self._seconds)}: {cause}",
                f"nothing was changed; retry later, or with a longer --wait{hint}",
            )
        reporter = self._context.reporter
        (reporter.update if cause == self._cause else reporter.event)("waiting", cause)
        pause = min(0.2 + self._waited, 10, self._seconds - self._waited)
        time.sleep(pause)
        self._waited += pause
        self._cause = cause


class Destination:
    """A directory to publish to. `prefix` is the path at which users see it, if that differs."""

    def __init__(
        self, context: Context, directory: str, prefix: str = "", wait: float = DEFAULT_WAIT
    ) -> None:
        if not directory:
            raise refusal("the area's name is empty", "name a directory")
        if prefix and not prefix.startswith("/"):
            raise refusal(f"--prefix {prefix} is not absolute", "give the final place from / on")
        self.context = context
        self.directory = os.path.realpath(directory)
        require_utf8(self.directory, "the area's directory", "choose another")
        # Where the published state is read. For CVMFS, that is without an open transaction.
        self.published = self.directory
        self._prefix = prefix and os.path.normpath(prefix)
        self._timeout = Timeout(context, wait)
        if f"{self.directory}/".startswith(f"{os.path.realpath(context.store.root)}/"):
            raise refusal(f"{self.directory} lies in the store", "name a place outside it")

    def area(self, directory: str) -> Area:
        """Read the list of what is published in `directory`, or return a new, empty one.

        Raises InputError if the directory holds something else, or was written for another prefix.
        """
        if area := read_area(directory):
            prefix = self._prefix or (area.prefix if area.staged else self.directory)
            if prefix != area.prefix:
                raise refusal(
                    f"{self.directory} was published for {area.prefix}, not for {prefix}",
                    f"give --prefix {area.prefix}, or publish to a new directory",
                )
            return area
        if os.path.lexists(directory) and not os.path.isdir(directory):
            raise refusal(f"{self.directory} is not a directory", "name a directory")
        require_kind(directory, "area", "the destination", "publish to another directory")
        state = f"{directory}/{GENERATED}"
        names = {f"{GENERATED}/{n}" for n in os.listdir(state)} if os.path.isdir(state) else set()
        if others := names - {WORK, LOCK_FILE, AREA_RECORD}:
            problem = f"{self.directory} holds {min(others)}, and `store publish` did not write it"
            raise refusal(problem, "publish to another directory")
        prefix = self._prefix or self.directory
        check_prefix(prefix)
        return Area(FORMAT, prefix, staged=prefix != self.directory, id=os.urandom(8).hex())

    def on_cvmfs(self, prefix: str) -> OnCvmfs | None:
        """Return where `prefix` lies in its CVMFS repository, or None if it is not below /cvmfs."""
        return OnCvmfs("/".join(prefix.split("/")[3:])) if prefix.startswith("/cvmfs/") else None

    def change(self, plan: Callable[[str], AnyChange], dry_run: bool = False) -> AnyChange:
        """Apply the change that `plan(directory)` returns, unless this is a dry run, and return it.

        `plan` must only read. It is called under a shared lock, and again under the write lock.
        """
        with self._locked(to_write=False):
            if (change := plan(self.published)).is_empty or dry_run:
                return change
        with self._locked(to_write=True):
            if not (change := plan(self.directory)).is_empty:
                change.apply(Editor(self.directory, durable=True))
        return change

    @contextlib.contextmanager
    def _locked(self, to_write: bool) -> Iterator[None]:
        """Lock the destination to read or write, and the published directories it uses to read."""
        with contextlib.ExitStack() as locks:
            # Every command takes the locks in the same order, which prevents a deadlock.
            for directory in sorted({self.directory, *self.context.store.areas}):
                lock = (
                    file_locks.locked
                    if to_write and directory == self.directory
                    else file_locks.locked_to_read
                )
                waiting = partial(self._timeout.wait, f"another command is changing {directory}")
                locks.enter_context(lock(f"{directory}/{LOCK_FILE}", waiting=waiting))
            yield


def check_prefix(prefix: str) -> None:
    """Raise InputError unless search paths, scripts and JSON can hold `prefix`."""
    if prefix == "/" or ":" in prefix or not prefix.isprintable():
        raise refusal(
            f"an area cannot lie at {prefix!r}",
            "choose a directory below / whose name is printable UTF-8 with no colon",
        )
