"""The sandbox of one build: its directories, its mounts, and running commands in it."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec

from derivations.derivation import Step
from derivations.recipes.recipe import Recipe
from sandbox import bubblewrap
from sandbox.errors import SandboxError
from sandbox.spec import Bind, Link, Spec, Usage
from store.base import disk
from store.base.templates import render
from store.context import Context
from store.errors import StoreError
from store.schedule.resources_of_running_build import Lease
from store.stage import compile_cache
from store.stage.build_inputs import Build
from store.stage.build_log import failure
from store.stage.build_variables import variables_of
from store.stage.cancel_march_native import (
    native_variables,
    prepare_native_flags,
    warn_of_native_flags,
)
from store.stage.compiler_wrappers import write_compiler_wrappers
from store.stage.cpu_emulation_check import require_processor
from store.stage.find_bubblewrap import bubblewrap_command
from store.stage.input_mounts import merged_mounts, package_mounts
from store.stage.parallelism import JOBSERVER, job_variables, parallelism_of, write_processors
from store.stage.separate_tool_libraries import TOOLS_PREFIX, moved_tools, shadowed_libraries
from store.stage.watch_running_build import Watch
from store.views.etc_files import ETC_FILES, FALLBACK_FILES
from store.views.ld_so_cache import loader_cache


def _narrowed(step: Step, build: Build) -> Step:
    """Return the planned build `step` without what must not affect its output, such as ids."""
    recipe = Recipe(
        step.name, step.recipe.version, imports=step.recipe.imports, build=step.recipe.build
    )
    return msgspec.structs.replace(
        step, id="", derivation=build.derivation, dependencies=(), recipe=recipe
    )


class Job:
    """The sandbox in which the commands of one build or check run.

    Inside it, the directory `build` is /build, `directory/job` is /store/job, and `out` is `$out`.
    """

    def __init__(
        self,
        context: Context,
        step: Step,
        build: Build,
        directory: str,
        out: Bind,
        lease: Lease,
    ) -> None:
        self.context = context
        self.given = build
        self.inputs = inputs = build.inputs
        self.step = _narrowed(step, build)
        self.directory = directory
        self.build = f"{directory}/build"
        self.out = out
        self.lease = lease
        self.jobs = lease.jobs
        self._own_mounts: list[Bind | Link] = []
        self._input_mounts: list[Bind] = []
        # Keeps other builds from changing the trees that `_input_mounts` show.
        self._holding = contextlib.ExitStack()
        self.parallelism = parallelism_of(build, step.recipe.build.jobserver)
        self._shadowed = shadowed_libraries(inputs)
        moved = moved_tools(inputs, self._shadowed)
        self.variables = job_variables(self.parallelism, self.jobs) | native_variables(
            build.derivation
        )
        self.variables |= variables_of(build, out.inside, moved)
        os.makedirs(f"{self.build}/home", exist_ok=True)
        for name in ("bin", "job", "tmp"):
            os.makedirs(f"{directory}/{name}", exist_ok=True)

    def run(
        self,
        what: str,
        command: Sequence[str],
        directory: str = "/build/src",
        variables: Mapping[str, str] = {},
        change: Callable[[Spec], Spec] = lambda spec: spec,
        cached: bool = False,
    ) -> Usage:
        """Run `command` in the sandbox, adding to the build log. An error calls it `what`.

        With `cached` it gets the package's compile cache. Only the build script may have that.
        """
        context, log_file = self.context, self.context.store.log_file(self.step.path)
        os.makedirs(os.path.dirname(log_file), exist_ok=True)
        with (
            self._spec(command, directory, variables, cached) as spec,
            open(log_file, "a+b", buffering=0) as log,
        ):
            start = log.seek(0, os.SEEK_END)
            watch = Watch(context, self.step, self.lease, what, start)
            status, peak = bubblewrap.run(
                bubblewrap_command(context.store), change(spec), log, watch
            )
        self.lease.memory, self.lease.measured_end = 0, None
        warn_of_native_flags(context, self.step, f"{self.directory}/tmp")
        if status:
            raise failure(self.step, what, status, log_file, start)
        return peak

    def enter(self, command: Sequence[str], variables: Mapping[str, str]) -> int:
        """Run `command` in the sandbox on the user's terminal, and return its exit status."""
        with self._spec(command, "/build/src", variables, cached=True) as spec:
            return bubblewrap.enter(bubblewrap_command(self.context.store), spec)

    @contextlib.contextmanager
    def _spec(
        self, command: Sequence[str], directory: str, variables: Mapping[str, str], cached: bool
    ) -> Iterator[Spec]:
        environment = {**self.variables, **variables}
        try:
            with self._holding as stack:
                mounts = (*self.mounts(), Bind(self.lease.jobserver.path, JOBSERVER, writable=True))
                if cached:
                    job = f"{self.directory}/job"
                    cache = compile_cache.mounted(self.context, self.step, self.inputs, job)
                    mounts += tuple(stack.enter_context(cache))
                weakened = self.context.settings.weakened
                yield Spec(tuple(command), mounts, environment, directory, weakened)
        except SandboxError as error:
            raise StoreError("sandbox", error.message, error.remedy) from None

    def mounts(self) -> tuple[Bind | Link, ...]:
        """Return the mounts for the next command, and write the files that they need."""
        self._own_mounts = self._own_mounts or self._make_own_mounts()
        if not self._input_mounts:
            store, trees, inputs = self.context.store, self.lease.trees, self.inputs
            hold = self._holding.enter_context
            self._input_mounts = [
                *hold(merged_mounts(store, trees, inputs, bool(self._shadowed))),
                *hold(package_mounts(store, trees, inputs, self.out.inside)),
            ]
            self._holding.callback(self._input_mounts.clear)
        return (*self._input_mounts, *self._own_mounts)

    def _make_own_mounts(self) -> list[Bind | Link]:
        platform = self.step.derivation.platform
        require_processor(platform, self.directory)
        self._write_generated()
        # A build can record the modes that it sees, so the user's umask must not show.
        for directory in (self.directory, self.out.host):
            disk.reset_directory_modes(directory)
        mounts: list[Bind | Link] = [
            *(Link(f"usr/{name}", f"/{name}") for name in ("bin", "lib", "sbin")),
            Link(f"usr/{platform.lib64}", "/lib64"),
            Bind(self.build, "/build", writable=True),
            Bind(f"{self.directory}/tmp", "/tmp", writable=True),
            Link("../tmp", "/var/tmp"),
            Bind(f"{self.directory}/bin", "/store/bin"),
            Bind(f"{self.directory}/job", "/store/job"),
            Bind(f"{self.directory}/processors", "/sys/devices/system/cpu"),
            self.out,
        ]
        for name in ETC_FILES:
            if any(name in package.tree for package in self.inputs.visible):
                mounts.append(Link(f"/usr/{name}", f"/{name}"))
            elif name in FALLBACK_FILES:
                mounts.append(Bind(FALLBACK_FILES[name], f"/{name}"))
        # glibc itself opens libgcc_s, with no RUNPATH, and el8's does not look in /usr/lib.
        cached = [f"{TOOLS_PREFIX}/{name}" for name in self._shadowed]
        if cached := cached if platform.loader else ["/usr/lib/libgcc_s.so.1"]:
            entries = loader_cache(cached, platform.cpu.loader_cache_kind)
            disk.write_new(f"{self.directory}/ld.so.cache", entries)
            mounts.append(Bind(f"{self.directory}/ld.so.cache", "/etc/ld.so.cache"))
        return mounts

    def _write_generated(self) -> None:
        prepare_native_flags(self.step.derivation, f"{self.directory}/job")
        write_compiler_wrappers(f"{self.directory}/bin", self.step.derivation, self.inputs)
        for tool, rule in self.parallelism.capped.items():
            wrapper = render(
                "stage", "limit-jobs-wrapper.sh", tool=tool, limit=str(self.jobs), rule=rule
            )
            disk.write_new(f"{self.directory}/bin/{tool}", wrapper, 0o555)
        write_processors(f"{self.directory}/processors", self.jobs)
