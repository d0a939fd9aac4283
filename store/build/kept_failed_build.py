"""The directory of a build that did not finish, kept for `store shell` and `--resume`.

One for each package, in `.store/kept/<platform>/<name>`: `build`, `out`, `log`, `about.json`, and
an empty file `touched` once anyone may have edited it.
"""

import contextlib
import itertools
import os
import stat

import msgspec
from blake3 import blake3

from derivations import canonical
from derivations.derivation import Step
from store.base import disk
from store.base.files_with_format_version import read_if_undamaged
from store.context import Context
from store.errors import StoreError
from store.objects.manifest import Provenance
from store.objects.store_path_syntax import TOUCHED

FORMAT = 1


class Finished(msgspec.Struct, frozen=True):
    """The record of a build script that succeeded. `key` is a digest of all that it saw."""

    key: str
    provenance: Provenance


class _About(msgspec.Struct):
    format: int
    # The digest of the sources and patches that were staged.
    staged: str = ""
    finished: Finished | None = None
    # Fingerprints of `out` and `build/src` as that script left them.
    output: str = ""
    sources: str = ""


class InUseError(StoreError):
    pass


class FailedBuild:
    def __init__(self, context: Context, step: Step) -> None:
        self._context = context
        self._step = step
        self._name = f".store/kept/{step.derivation.platform.name}/{step.name}"
        self._staged = canonical.digest(
            "staged", [step.derivation.sources, step.derivation.patches]
        )
        self.directory = f"{context.store.root}/{self._name}"
        self.build, self.out, self.log = (f"{self.directory}/{n}" for n in ("build", "out", "log"))

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Return the lock on the failed build's directory. It raises InUseError if it is taken."""

        def refuse() -> None:
            raise InUseError(
                "in-use",
                f"another command is using {self.directory}",
                f"leave the `store shell` of {self._step.name}, or let its `--resume` end",
            )

        self._context.store.hold(self._name)
        return self._context.store.making(canonical.digest("kept", self._name), refuse)

    def fits(self) -> bool:
        """Whether a failed build is kept that has the package's present sources and patches."""
        return self._about().staged == self._staged and os.path.isdir(f"{self.build}/src")

    def finished(self, key: str) -> Provenance | None:
        """Return how the kept output was made, if its build script succeeded, and else None.

        `key` is a digest of the script's inputs, which must not have changed.
        """
        about = self._about()
        if not (about.finished and about.finished.key == key and os.path.isdir(self.out)):
            return None
        if _fingerprint(self.out) != about.output:
            return msgspec.structs.replace(about.finished.provenance, touched=True)
        # Whoever edits the sources wants them built.
        same = _fingerprint(f"{self.build}/src", shared=True) == about.sources
        return about.finished.provenance if same else None

    def take(self, build: str, out: str, finished: Finished | None = None) -> None:
        """Keep a failed build's directories `build` and `out`, replacing an earlier failure's."""
        if build != self.build:
            self.clear()
            os.makedirs(self.directory)
            _move(build, self.build)
        elif os.path.isdir(self.out) and _fingerprint(self.out) != self._about().output:
            aside = _move_aside(self.out)
            self._context.reporter.event(self._step.name, f"what you put in $out is now in {aside}")
        for name in ("about.json", "out", "log"):
            disk.remove_tree(f"{self.directory}/{name}")
        _move(out, self.out)
        about = _About(FORMAT, self._staged, finished, _fingerprint(self.out))
        if finished:
            disk.copy_file(self._context.store.log_file(self._step.path), self.log, 0o644)
            about.sources = _fingerprint(f"{self.build}/src", shared=True)
            disk.sync_file_system(self.directory)
        disk.write_atomically(f"{self.directory}/about.json", msgspec.json.encode(about))

    def touch(self) -> None:
        disk.write_atomically(f"{self.directory}/{TOUCHED}", b"")

    def clear(self) -> None:
        if os.path.exists(f"{self.directory}/{TOUCHED}"):
            aside = _move_aside(self.directory)
            text = f"the directory that may hold your edits is now {aside}/build"
            self._context.reporter.event(self._step.name, text)
        else:
            disk.remove_tree(self.directory)

    def _about(self) -> _About:
        file = f"{self.directory}/about.json"
        return read_if_undamaged(file, _About, "kept build", FORMAT) or _About(FORMAT)


def copy_output(source: str, target: str) -> None:
    """Copy a build's output to the empty `target`, without hard links as it is edited later."""
    for entry in disk.walk(source):
        copy, mode = target + entry.path[len(source) :], entry.stat(follow_symlinks=False).st_mode
        if stat.S_ISDIR(mode):
            os.mkdir(copy)
        elif stat.S_ISLNK(mode):
            os.symlink(os.readlink(entry.path), copy)
        elif stat.S_ISREG(mode):
            if not mode & 0o400:
                os.chmod(entry.path, mode | 0o400)
            disk.copy_file(entry.path, copy, mode & 0o777 | 0o600)
        else:
            os.mkfifo(copy)


def _move_aside(directory: str) -> str:
    """Rename `directory` to NAME@earlier, or NAME@earlier-2 and so on. Returns the new name."""
    numbered = (f"{directory}@earlier-{number}" for number in itertools.count(2))
    names = itertools.chain([f"{directory}@earlier"], numbered)
    aside = next(name for name in names if not os.path.lexists(name))
    os.rename(directory, aside)
    return aside


def _move(source: str, target: str) -> None:
    os.chmod(source, 0o755)
    os.rename(source, target)


def _fingerprint(directory: str, shared: bool = False) -> str:
    """Return a digest of the names, sizes and times of the files, to notice later edits.

    It takes the ctime, but for `shared` files the mtime, since a new hard link changes a ctime.
    """
    rows = []
    entries = disk.walk(directory) if os.path.isdir(directory) else []
    for entry in entries:
        facts: tuple[int, ...] = ()
        if not entry.is_dir(follow_symlinks=False):
            status = entry.stat(follow_symlinks=False)
            facts = status.st_size, status.st_mtime_ns if shared else status.st_ctime_ns
        rows.append((os.fsencode(entry.path[len(directory) :]), facts))
    return blake3(msgspec.msgpack.encode(sorted(rows))).hexdigest()
