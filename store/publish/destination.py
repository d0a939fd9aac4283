"""Where an area lies, and taking turns to change it."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

from store.base import disk
from store.base.kinds import require_kind
from store.base.units import time_text
from store.context import Context
from store.errors import StoreError, refusal
from store.objects.area import FORMAT, LOCK_FILE, RECORD_FILE, WORK, Area, read_area
from store.objects.manifest import GENERATED
from store.publish.editor import Editor
from store.publish.server import Limits

DEFAULT_WAIT = 600


class Change(Protocol):
    @property
    def is_empty(self) -> bool: ...

    def apply(self, editor: Editor) -> None: ...


_C = TypeVar("_C", bound=Change)


class OnCvmfs(NamedTuple):
    """An area lies at `sub` in a repository. `root` shows that repository, if we can see it."""

    sub: str
    limits: Limits = Limits()
    root: str = ""


class Patience:
    """One bound for all the waiting of a command."""

    def __init__(self, context: Context, seconds: float) -> None:
        self._context = context
        self._seconds = seconds
        self._waited = 0.0

    def wait(self, cause: str, hint: str = "") -> None:
        """Pause before another try, or give up."""
        self._context.stop_if_cancelled()
        if self._waited >= self._seconds:
            raise StoreError(
                "busy",
                f"gave up after {time_text(self._seconds)}: {cause}",
                f"nothing was changed; run again later, or with a longer --wait{hint}",
            )
        reporter = self._context.reporter
        (reporter.update if self._waited else reporter.event)("waiting", cause)
        pause = min(0.2 + self._waited, 10, self._seconds - self._waited)
        time.sleep(pause)
        self._waited += pause


class Destination:
    """A folder. `prefix` is where its users will see it, if that is somewhere else."""

    def __init__(
        self, context: Context, folder: str, prefix: str = "", wait: float = DEFAULT_WAIT
    ) -> None:
        if not folder:
            raise refusal("the area's name is empty", "name a folder")
        if prefix and not prefix.startswith("/"):
            raise refusal(f"--prefix {prefix} is not absolute", "give the final place from / on")
        self.context = context
        self.folder = os.path.realpath(folder)
        # Where the last finished state is read.
        self.published = self.folder
        self._prefix = prefix and os.path.normpath(prefix)
        self._patience = Patience(context, wait)
        if f"{self.folder}/".startswith(f"{os.path.realpath(context.store.root)}/"):
            raise refusal(f"{self.folder} lies in the store", "name a place outside it")

    def area(self, folder: str) -> Area:
        """The record in `folder`, which is `self.folder` or `self.published`, or else a new one."""
        if area := read_area(folder):
            prefix = self._prefix or (area.prefix if area.staged else self.folder)
            if prefix != area.prefix:
                raise refusal(
                    f"{self.folder} was published for {area.prefix}, not for {prefix}",
                    f"give --prefix {area.prefix}, or publish to a new folder",
                )
            return area
        if os.path.lexists(folder) and not os.path.isdir(folder):
            raise refusal(f"{self.folder} is not a folder", "name a folder")
        require_kind(folder, "area", "the destination", "publish to another folder")
        state = f"{folder}/{GENERATED}"
        names = {f"{GENERATED}/{n}" for n in os.listdir(state)} if os.path.isdir(state) else set()
        if others := names - {WORK, LOCK_FILE, RECORD_FILE}:
            problem = f"{self.folder} holds {min(others)}, and `store publish` did not write it"
            raise refusal(problem, "publish to another folder")
        prefix = self._prefix or self.folder
        check_prefix(prefix)
        return Area(FORMAT, prefix, staged=prefix != self.folder)

    def on_cvmfs(self, prefix: str) -> OnCvmfs | None:
        """A folder that is written for a place below /cvmfs has to meet CVMFS's rules too."""
        return OnCvmfs("/".join(prefix.split("/")[3:])) if prefix.startswith("/cvmfs/") else None

    def change(self, plan: Callable[[str], _C], dry_run: bool = False) -> _C:
        """`plan(folder)` only reads. It runs before we wait for our turn, and again in it."""
        if not dry_run:
            self._recover()
        change = plan(self.published)
        if dry_run or (change.is_empty and self._is_settled()):
            return change
        with self._turn():
            if not (change := plan(self.folder)).is_empty:
                self._apply(change)
        return change

    def _recover(self) -> None:
        """Undo what a killed run has left. In a folder, each change clears that as it begins."""

    def _is_settled(self) -> bool:
        """Whether what `self.published` shows will stay."""
        return True

    def _turn(self) -> contextlib.AbstractContextManager[None]:
        return self._locked(f"{self.folder}/{LOCK_FILE}")

    def _apply(self, change: Change) -> None:
        change.apply(Editor(self.folder, durable=True))

    @contextlib.contextmanager
    def _locked(self, file: str) -> Iterator[None]:
        cause = f"another command is changing {self.folder}"
        with disk.locked(file, waiting=lambda: self._patience.wait(cause)):
            yield


def check_prefix(prefix: str) -> None:
    """It will stand in search paths, scripts and JSON."""
    if prefix == "/" or ":" in prefix or not prefix.isprintable():
        raise refusal(
            f"an area cannot lie at {prefix!r}",
            "choose a folder below / whose name is printable UTF-8 with no colon",
        )
