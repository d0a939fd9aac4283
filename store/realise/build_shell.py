"""Open a shell, or run a command, inside the sandbox of a package's build."""

import contextlib
import os
import shutil
from collections.abc import Sequence

import msgspec

from derivations.derivation import Step
from derivations.errors import InputError
from sandbox.jobserver import Jobserver
from sandbox.spec import Bind
from store.base import disk
from store.base.templates import template_path
from store.build.build_and_seal import prepare_build, write_scripts
from store.build.build_missing_paths import provide_bubblewrap
from store.build.dependency_store_paths import build_of, input_paths
from store.build.install_registry_packages import install_packages
from store.build.kept_failed_build import FailedBuild
from store.build.options import BuildOptions
from store.context import Context
from store.objects.embedded_prefixes import sandbox_prefix
from store.objects.reusable_unpacked_layers import BuildLayers
from store.realise.realise import realise, realise_targets
from store.realise.resolve_names import Request, resolve_one
from store.schedule.resources_of_running_build import Lease
from store.stage.sandbox_job import Job
from store.views.hard_link_trees_for_sandboxes import SandboxTrees


def shell(
    context: Context,
    request: Request,
    command: Sequence[str] = (),
    fresh: bool = False,
    tools: Sequence[str] = (),
) -> int:
    """Run `command`, or bash, in a package's build sandbox, and return its exit status.

    It enters the directory that a failed build left or, with `fresh` or if there is none, a new
    one, which is then kept. `tools` name more packages to have there, such as a debugger.
    """
    step = resolve_one(context, request)
    if not isinstance(step, Step):
        raise InputError(
            "usage", f"{request.names[0]} is a store path, and has no build", "name a recipe"
        )
    step = step.real_build
    needs = step.needs("run", "build", "base")
    paths = realise_targets(context, needs, BuildOptions(request.overrides))
    made, jobs = dict(zip(needs, paths, strict=True)), context.settings.jobs
    inputs, kept = input_paths(context.store, step, made), FailedBuild(context, step)
    if not any(os.path.lexists(f"{path.location}/bin/bash") for path in inputs.visible):
        raise InputError(
            "usage", f"{step.name} is made without a shell", "name a recipe that has a script"
        )
    if tools:
        more = realise(context, Request(tools, step.derivation.platform.name))
        seen = {path.name for path in inputs.visible}
        added = [path for path in context.store.closure(more) if path.name not in seen]
        inputs = msgspec.structs.replace(inputs, added=added)
    build = build_of(context.store, step.derivation, inputs)
    provide_bubblewrap(context)
    with (
        kept.locked(),
        context.store.scratch() as scratch,
        contextlib.closing(Jobserver(f"{scratch}/jobserver", jobs)) as server,
        contextlib.closing(SandboxTrees(context.store)) as trees,
    ):
        out = Bind(kept.out, sandbox_prefix(step.name), writable=True)
        job = Job(context, step, build, f"{scratch}/sandbox", out, Lease(server, jobs, trees))
        if fresh or not kept.fits():
            os.mkdir(f"{scratch}/out")
            if step.pins:
                fresh_out = Bind(f"{scratch}/out", out.inside, writable=True)
                installing = Job(context, step, build, f"{scratch}/install", fresh_out, job.lease)
                layers = BuildLayers(context.store, fresh_out.host)
                install_packages(installing, scratch, layers)
                layers.unshare()
            prepare_build(job)
            kept.take(job.build, f"{scratch}/out")
            state = "a fresh build"
        else:
            job.build = kept.build
            write_scripts(job)
            state = "the kept build"
        job.build = kept.build
        kept.touch()
        context.reporter.event(step.name, f"entering {state}, in {job.build}")
        variables = {}
        if not command:
            disk.copy_file(template_path("build", "bashrc"), f"{job.directory}/job/bashrc", 0o444)
            command = ["/usr/bin/bash", "--rcfile", "/store/job/bashrc"]
            columns, rows = shutil.get_terminal_size()
            variables = {"TERM": os.environ.get("TERM", "dumb"), "STORE_SHELL": step.name}
            variables |= {"COLUMNS": str(columns), "LINES": str(rows)}
        return job.enter(["/usr/bin/bash", "/store/job/build.sh", *command], variables)
