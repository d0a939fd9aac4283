"""Where an area lies, and taking turns to change it."""

import contextlib
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from derivations.errors import require_utf8
from store.base import disk
from store.base.directory_kinds import AREA_RECORD, require_kind
from store.context import Context
from store.errors import refusal
from store.objects.area import FORMAT, LOCK_FILE, WORK, Area, read_area
from store.objects.manifest import GENERATED
from store.publish.atomic_changes import Editor
from store.publish.cvmfs_server import CvmfsLimits
from store.publish.timeout import DEFAULT_WAIT, Timeout


class Change(Protocol):
    @property
    def is_empty(self) -> bool: ...

    @property
    def ends_area(self) -> bool:
        """Whether it removes the area itself."""

    def apply(self, editor: Editor) -> None: ...


AnyChange = TypeVar("AnyChange", bound=Change)


class OnCvmfs(NamedTuple):
    """An area lies at `sub` in a repository. `root` shows that repository, if we can see it."""

    sub: str
    limits: CvmfsLimits = CvmfsLimits()
    root: str = ""


class Destination:
    """A directory. `prefix` is where its users will see it, if that is somewhere else."""

    def __init__(
        self, context: Context, folder: str, prefix: str = "", wait: float = DEFAULT_WAIT
    ) -> None:
        if not folder:
            raise refusal("the area's name is empty", "name a directory")
        if prefix and not prefix.startswith("/"):
            raise refusal(f"--prefix {prefix} is not absolute", "give the final place from / on")
        self.context = context
        self.folder = os.path.realpath(folder)
        require_utf8(self.folder, "the area's directory", "choose another")
        # Where the last finished state is read.
        self.published = self.folder
        self._prefix = prefix and os.path.normpath(prefix)
        self._timeout = Timeout(context, wait)
        if f"{self.folder}/".startswith(f"{os.path.realpath(context.store.root)}/"):
            raise refusal(f"{self.folder} lies in the store", "name a place outside it")

    def area(self, folder: str) -> Area:
        """The record in `folder`, which is `self.folder` or `self.published`, or else a new one."""
        if area := read_area(folder):
            prefix = self._prefix or (area.prefix if area.staged else self.folder)
            if prefix != area.prefix:
                raise refusal(
                    f"{self.folder} was published for {area.prefix}, not for {prefix}",
                    f"give --prefix {area.prefix}, or publish to a new directory",
                )
            return area
        if os.path.lexists(folder) and not os.path.isdir(folder):
            raise refusal(f"{self.folder} is not a directory", "name a directory")
        require_kind(folder, "area", "the destination", "publish to another directory")
        state = f"{folder}/{GENERATED}"
        names = {f"{GENERATED}/{n}" for n in os.listdir(state)} if os.path.isdir(state) else set()
        if others := names - {WORK, LOCK_FILE, AREA_RECORD}:
            problem = f"{self.folder} holds {min(others)}, and `store publish` did not write it"
            raise refusal(problem, "publish to another directory")
        prefix = self._prefix or self.folder
        check_prefix(prefix)
        return Area(FORMAT, prefix, staged=prefix != self.folder, id=os.urandom(8).hex())

    def on_cvmfs(self, prefix: str) -> OnCvmfs | None:
        """A directory that is written for a place below /cvmfs has to meet CVMFS's rules too."""
        return OnCvmfs("/".join(prefix.split("/")[3:])) if prefix.startswith("/cvmfs/") else None

    def change(self, plan: Callable[[str], AnyChange], dry_run: bool = False) -> AnyChange:
        """`plan(folder)` only reads. It runs beside other readers, and again in our turn."""
        with self._turn(to_write=False):
            if (change := plan(self.published)).is_empty or dry_run:
                return change
        with self._turn(to_write=True):
            if not (change := plan(self.folder)).is_empty:
                change.apply(Editor(self.folder, durable=True))
        return change

    @contextlib.contextmanager
    def _turn(self, to_write: bool) -> Iterator[None]:
        """Wait until nobody is changing this area or a reference area, and keep it so."""
        with contextlib.ExitStack() as locks:
            # All take the locks in one order, so that no two wait for each other.
            for folder in sorted({self.folder, *self.context.store.areas}):
                lock = disk.locked if to_write and folder == self.folder else disk.locked_to_read
                waiting = partial(self._timeout.wait, f"another command is changing {folder}")
                locks.enter_context(lock(f"{folder}/{LOCK_FILE}", waiting=waiting))
            yield


def check_prefix(prefix: str) -> None:
    """Raise InputError unless search paths, scripts and JSON can hold `prefix`."""
    if prefix == "/" or ":" in prefix or not prefix.isprintable():
        raise refusal(
            f"an area cannot lie at {prefix!r}",
            "choose a directory below / whose name is printable UTF-8 with no colon",
        )
