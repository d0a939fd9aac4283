"""One sandbox for one step: its folders, its mounts, and running commands in it."""

import os
import posixpath
import shlex
from collections.abc import Mapping, Sequence

from derivations.derivation import Step
from sandbox import bubblewrap
from sandbox.errors import SandboxError
from sandbox.spec import Bind, Link, Outcome, Spec
from store import disk
from store.build.bootstrap import bubblewrap_command
from store.build.inputs import Inputs, toolchain_key
from store.build.logs import failure, progress_in
from store.build.variables import variables_of
from store.context import Context
from store.errors import StoreError
from store.objects.sites import sandbox_prefix
from store.templates import render
from store.views.launchers import sandbox_launch_script
from store.views.prefix import SANDBOX_GENERATED, package_view, sandbox_view


class Job:
    """`folder/build` is /build, and `folder/job` is /store/job. `out` is mounted as `$out`."""

    def __init__(
        self, context: Context, step: Step, inputs: Inputs, folder: str, out: Bind, jobs: int
    ) -> None:
        self.context = context
        self.step = step
        self.inputs = inputs
        self.folder = folder
        self.out = out
        self.variables = variables_of(step.derivation, inputs, out.inside, jobs)
        self.variables["CCACHE_MAXSIZE"] = context.settings.compile_cache_size
        for name in ("bin", "build/home", "generated/deps", "job", "tmp"):
            os.makedirs(f"{folder}/{name}", exist_ok=True)

    def run(
        self,
        what: str,
        command: Sequence[str],
        directory: str = "/build/src",
        variables: Mapping[str, str] = {},
    ) -> Outcome:
        """Run `command`, adding to the step's log. If it fails, the error calls it `what`."""
        context, log_file = self.context, self.context.store.log_file(self.step.path)
        spec = Spec(
            tuple(command),
            self.mounts(),
            {**self.variables, **variables},
            directory,
            context.settings.weakened,
        )

        def watch(memory: int) -> None:
            context.stop_if_cancelled()
            context.reporter.update(self.step.name, f"{what} {progress_in(log_file)}".rstrip())

        os.makedirs(os.path.dirname(log_file), exist_ok=True)
        try:
            with open(log_file, "a+b", buffering=0) as log:
                outcome = bubblewrap.run(bubblewrap_command(context), spec, log, watch)
        except SandboxError as error:
            raise StoreError("sandbox", error.message, error.remedy) from None
        if outcome.status:
            raise failure(self.step, what, outcome.status, log_file)
        return outcome

    def mounts(self) -> tuple[Bind | Link, ...]:
        store, platform = self.context.store, self.step.derivation.platform
        self._write_generated()
        mounts: list[Bind | Link] = [
            Bind(sandbox_view(store, self.inputs.layers), "/usr"),
            *(Link(f"usr/{name}", f"/{name}") for name in ("bin", "lib", "sbin")),
            Link(f"usr/{platform.lib64}", "/lib64"),
            Bind(f"{self.folder}/build", "/build", writable=True),
            Bind(f"{self.folder}/tmp", "/tmp", writable=True),
            Link("../tmp", "/var/tmp"),
            Bind(f"{self.folder}/bin", "/store/bin"),
            Bind(f"{self.folder}/job", "/store/job"),
            Bind(f"{self.folder}/generated", SANDBOX_GENERATED),
            *(Bind(package_view(store, p), sandbox_prefix(p.name)) for p in self.inputs.visible),
            self.out,
        ]
        if os.listdir(f"{self.folder}/bin"):
            cache = f"{self.context.settings.cache}/compile/{toolchain_key(store, self.inputs)}"
            os.makedirs(cache, exist_ok=True)
            mounts.append(Bind(cache, "/store/ccache", writable=True))
        return tuple(mounts)

    def _write_generated(self) -> None:
        if os.path.exists(f"{self.folder}/generated/launch"):
            return
        platform = self.step.derivation.platform
        search = shlex.quote(":".join(f"/usr/{folder}" for folder in platform.library_dirs))
        # Ends in a character that no symbol does, so that the linker shares none of it.
        room = "/~" * (1024 + 96 * len(self.inputs.run))
        for path in self.inputs.visible:
            os.symlink(sandbox_prefix(path.name), f"{self.folder}/generated/deps/{path.name}")
            for compiler in path.manifest.derivation.toolchain.compilers:
                real = shlex.quote(f"/usr/{compiler}")
                wrapper = render("build", "compiler.sh", compiler=real, search=search, room=room)
                disk.write_new(f"{self.folder}/bin/{posixpath.basename(compiler)}", wrapper, 0o555)
        disk.write_new(f"{self.folder}/generated/launch", sandbox_launch_script(platform))
