"""The folder of a build that did not finish, kept for `store shell` and `--resume`.

One for each package, in `.store/kept/<platform>/<name>`: `build`, `out`, `about.json`, and an
empty file `touched` once anyone may have edited it.
"""

import contextlib
import os
import shlex
from collections.abc import Iterator

import msgspec

from derivations import canonical
from derivations.derivation import Step, closure
from derivations.errors import Error
from store import disk
from store.context import Context
from store.errors import StoreError, newer_format

FORMAT = 1


class _About(msgspec.Struct):
    format: int
    # The digest of the sources and patches that were staged.
    staged: str = ""


class InUseError(StoreError):
    pass


class Kept:
    def __init__(self, context: Context, step: Step) -> None:
        self._context = context
        self._step = step
        self._name = f".store/kept/{step.derivation.platform.name}/{step.name}"
        self._staged = canonical.digest(
            "staged", [step.derivation.sources, step.derivation.patches]
        )
        self.folder = f"{context.store.root}/{self._name}"

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Needed for all the rest. Does not wait, as a shell may stay open for days."""

        def refuse() -> None:
            raise InUseError(
                "in-use",
                f"another command is using {self.folder}",
                f"leave the `store shell` of {self._step.name}, or let its `--resume` end",
            )

        self._context.store.hold(self._name)
        return self._context.store.making(canonical.digest("kept", self._name), refuse)

    def fits(self) -> bool:
        """Whether there is one, and it was made from the step's sources and patches."""
        file = f"{self.folder}/about.json"
        try:
            about = msgspec.json.decode(disk.read_bytes(file), type=_About)
        except (FileNotFoundError, msgspec.DecodeError):
            return False
        if about.format > FORMAT:
            raise newer_format(file, "kept build", about.format, FORMAT)
        return about.staged == self._staged and os.path.isdir(f"{self.folder}/build/src")

    def take(self, build: str, out: str) -> None:
        """Move these folders in, in place of what was kept before."""
        self.clear()
        os.makedirs(self.folder)
        for source, name in ((build, "build"), (out, "out")):
            os.chmod(source, 0o755)
            os.rename(source, f"{self.folder}/{name}")
        about = msgspec.json.encode(_About(FORMAT, self._staged))
        disk.write_atomically(f"{self.folder}/about.json", about)

    def touch(self) -> None:
        disk.write_atomically(f"{self.folder}/touched", b"")

    def clear(self) -> None:
        if os.path.exists(f"{self.folder}/touched"):
            disk.remove_tree(aside := f"{self.folder}@earlier")
            os.rename(self.folder, aside)
            text = f"the folder that may hold your edits is now {aside}/build"
            self._context.reporter.event(self._step.name, text)
        else:
            disk.remove_tree(self.folder)


@contextlib.contextmanager
def keeping(context: Context, step: Step, scratch: str) -> Iterator[None]:
    """If the block fails, keep its build folder and say how to go on. Else drop an earlier one."""
    kept = Kept(context, step)
    try:
        yield
    except Error as error:
        # Such as a full disk, which must not hide why the build failed.
        with contextlib.suppress(OSError, InUseError):
            if os.path.exists(f"{scratch}/sandbox/job/build.sh"):
                with kept.locked():
                    if os.path.isdir(build := f"{scratch}/sandbox/build"):
                        kept.take(build, f"{scratch}/out")
                if context.cancelled.is_set():
                    raise
                name = _arguments(context, step)
                error.hint += (
                    f"\nnext: `store shell {name}` enters the build as it was left; "
                    f"`store realise {name} --resume` goes on there"
                )
        raise
    if os.path.exists(kept.folder):
        with contextlib.suppress(InUseError), kept.locked():
            kept.clear()


@contextlib.contextmanager
def resuming(context: Context, step: Step) -> Iterator[str]:
    """The kept build folder, if the command asks to resume and there is one to go on in."""
    kept = Kept(context, step)
    if context.building.resume and os.path.exists(kept.folder):
        with kept.locked():
            if kept.fits():
                kept.touch()
                yield f"{kept.folder}/build"
                return
        context.reporter.warn(f"{step.name} starts afresh, as its sources or patches have changed")
    yield ""


def _arguments(context: Context, step: Step) -> str:
    """What names `step` on a command line."""
    from derivations.plan import plan

    names = {member.name for member in closure([step])}
    overrides = [
        text
        for text in context.building.overrides
        if text.partition("=")[0].rpartition(".")[0] in names
    ]
    flags = [word for folder in context.building.recipes for word in ("--recipes", folder)]
    flags += [word for text in overrides for word in ("--set", text)]
    with contextlib.suppress(Error):
        if plan(context.catalogue, [step.name], "", overrides)[0].id == step.id:
            return shlex.join([step.name, *flags])
    derivation = step.derivation
    exact = [f"{step.name}@{derivation.version}", "--platform", derivation.platform.name]
    return shlex.join([*exact, *flags])
