"""One attempt to build a package. It can resume a failed build, and is kept if it fails."""

import contextlib
import os
import shlex
import time
from collections.abc import Iterator, Sequence
from typing import Self

from derivations.derivation import Step, closure
from derivations.errors import Error
from derivations.plan.plan_builds import plan
from derivations.recipes.project_pin_tables import GROUP
from store.base import disk
from store.build.hints_for_pins import hints_for_pin
from store.build.kept_failed_build import FailedBuild, Finished, InUseError, copy_output
from store.build.options import BuildOptions
from store.context import Context
from store.objects.manifest import Provenance
from store.objects.reusable_unpacked_layers import BuildLayers
from store.schedule.resources_of_running_build import Lease
from store.settings import load_settings


class Attempt:
    """The directories and timings of one build. If its `with` block fails, it keeps the build.

    The directory `scratch` must outlive that block.
    """

    def __init__(
        self, context: Context, step: Step, lease: Lease, options: BuildOptions, scratch: str
    ) -> None:
        self.lease = lease
        self.options = options
        self.scratch = scratch
        self.out = f"{scratch}/out"
        self.layers = BuildLayers(context.store, self.out)
        # The build directory, once a script has started in it.
        self.build = ""
        self.phases: dict[str, float] = {}
        self._context = context
        self._step = step
        self._kept = FailedBuild(context, step)
        self._locks = contextlib.ExitStack()
        self._locked = self._restored = False
        self._finished: Finished | None = None

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.phases[name] = round(self.phases.get(name, 0) + time.monotonic() - started, 2)

    def restore(self, key: str) -> Provenance | None:
        """When resuming, reuse the output of an earlier build script that succeeded.

        If that script's inputs had the digest `key`, copy its output to `self.out` and return how
        it was made. Otherwise return None.
        """
        resume = self.options.resume
        if not (resume or self.lease.retried) or not os.path.exists(self._kept.directory):
            return None
        self._lock()
        provenance = self._kept.finished(key)
        if provenance is None or (provenance.touched and not resume):
            return None
        self._restored = True
        copy_output(self._kept.out, self.out)
        log = self._context.store.log_file(self._step.path)
        os.makedirs(os.path.dirname(log), exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            disk.copy_file(self._kept.log, log, 0o644)
        self.phases = dict(provenance.phases)
        return provenance

    def directory_to_resume(self) -> str:
        """Return the failed build's directory if it is to be resumed, else ""."""
        if not (self.options.resume and os.path.exists(self._kept.directory)):
            return ""
        self._lock()
        if not self._kept.fits():
            text = f"{self._step.name} starts afresh, as its sources or patches have changed"
            self._context.reporter.warn(text)
            return ""
        self._kept.touch()
        return self._kept.build

    def finish(self, key: str, provenance: Provenance) -> None:
        """Save the build script's raw output, so that `--resume` need not run it again.

        `key` is the digest of the script's inputs.
        """
        os.mkdir(f"{self.scratch}/unsealed")
        copy_output(self.out, f"{self.scratch}/unsealed")
        self._finished = Finished(key, provenance)

    def hold(self, lock: contextlib.AbstractContextManager[None]) -> None:
        """Take `lock`, and keep it until this build attempt ends."""
        self._locks.enter_context(lock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._step.derivation.group == GROUP and isinstance(error, Error):
            for hint in hints_for_pin(self._context.catalogue, self._step, error):
                error.hint += f"\n{hint}"
        # An error here, such as a full disk, must not hide why the build failed.
        with self._locks, contextlib.suppress(OSError, InUseError):
            if error is None and os.path.exists(self._kept.directory):
                self._lock()
                self._kept.clear()
            elif error and (self.build or self._restored):
                self._lock()
                if self.build:
                    if not self._finished:
                        # `store shell` lets the user write to what is kept.
                        self.layers.unshare()
                    out = f"{self.scratch}/unsealed" if self._finished else self.out
                    self._kept.take(self.build, out, self._finished)
                if not self.options.is_rebuild:
                    self._suggest_resume(error)

    def _lock(self) -> None:
        if not self._locked:
            self._locks.enter_context(self._kept.locked())
            self._locked = True

    def _suggest_resume(self, error: BaseException) -> None:
        name = _arguments(self._context, self._step, self.options.overrides)
        finished = self._finished or self._restored
        text = (
            f"`store shell {name}` enters the build as it was left; "
            f"`store realise {name} --resume` "
            + ("seals and checks it again, without the script" if finished else "continues there")
        )
        if isinstance(error, Error) and error.reason != "cancelled":
            error.hint += f"\nnext: {text}"
        else:
            self._context.reporter.event(self._step.name, f"stopped; {text}")


def _arguments(context: Context, step: Step, given: Sequence[str]) -> str:
    """Return the command-line arguments that select the build `step`, for use in a hint."""
    names = {member.name for member in closure([step])}
    overrides = [text for text in given if text.partition("=")[0].rpartition(".")[0] in names]
    settings = context.settings
    directories, project = [*settings.first_recipes, *settings.recipes], settings.project
    with contextlib.suppress(Error):
        usual = load_settings()
        directories = [
            *settings.first_recipes,
            *(f for f in settings.recipes if f not in usual.recipes),
        ]
        project = "" if project == usual.project else project
    flags = ["--project", project] if project else []
    flags += [word for directory in directories for word in ("--recipes", directory)]
    flags += [word for text in overrides for word in ("--set", text)]
    with contextlib.suppress(Error):
        if plan(context.catalogue, [step.name], "", overrides)[0].id == step.id:
            return shlex.join([step.name, *flags])
    derivation = step.derivation
    exact = [f"{step.name}@{derivation.version}", "--platform", derivation.platform.name]
    return shlex.join([*exact, *flags])
