"""Make a step's content: unpack its packages, run its script, and seal the result."""

import os
import time
from collections.abc import Sequence
from functools import partial

from derivations.derivation import Step
from derivations.errors import InputError
from derivations.tree import Tree
from sandbox.spec import Bind
from store import disk
from store.build.inputs import Inputs
from store.build.job import Job
from store.build.stage import copy_input, stage_sources
from store.context import Context
from store.imports.prefix import unpack_packages
from store.objects.manifest import Provenance
from store.objects.sites import sandbox_prefix
from store.seal.output import Output
from store.seal.steps import RULES, seal
from store.templates import template_path


def produce(
    context: Context, step: Step, inputs: Inputs, scratch: str, jobs: int
) -> tuple[Tree, Provenance]:
    """Leave the sealed content in `scratch/out`."""
    derivation, out = step.derivation, f"{scratch}/out"
    if derivation.platform.rules != RULES:
        raise InputError(
            "newer-format",
            f"the platform {derivation.platform.name} asks for sealing rules "
            f"{derivation.platform.rules}, and this release has {RULES}",
            "upgrade store, or mend the platform's file",
        )
    started, peak_memory = time.monotonic(), 0
    os.mkdir(out)
    if step.pins:
        context.reporter.event(step.name, f"importing {len(step.pins)} packages")
        unpack_packages(context, step, scratch, out)
    mount = Bind(out, sandbox_prefix(step.name), writable=True)
    job = Job(context, step, inputs, f"{scratch}/sandbox", mount, jobs)
    if derivation.script:
        context.reporter.event(step.name, f"building with {jobs} job{'s' * (jobs > 1)}")
        prepare_build(job)
        peak_memory = job.run("build", ["/usr/bin/bash", "/store/job/build.sh"]).peak_memory
    used = disk.disk_used(scratch)
    python = _python(job)
    output = Output(out, derivation, inputs.run, context.reporter.warn)
    tree = seal(output, inputs.visible, partial(_compile, job, python) if python else None)
    return tree, Provenance(
        "imported" if step.pins else "built" if derivation.script else "gathered",
        finished=int(time.time()),
        seconds=round(time.monotonic() - started, 2),
        peak_memory=peak_memory,
        disk=used,
        jobs=jobs,
        weakened=context.settings.weakened,
    )


def prepare_build(job: Job) -> None:
    """Stage the sources, the patches and the scripts."""
    stage_sources(job.context, job.step, f"{job.folder}/build/src")
    os.mkdir(f"{job.folder}/job/patches")
    for number, patch in enumerate(job.step.patches):
        assert patch.host
        copy_input(patch.host, f"{job.folder}/job/patches/{number:04}")
    disk.write_new(f"{job.folder}/job/script", job.step.derivation.script.encode())
    disk.copy_file(template_path("build", "build.sh"), f"{job.folder}/job/build.sh", 0o444)


def _python(job: Job) -> str:
    if job.inputs.base and job.step.pins and os.path.isfile(f"{job.out.host}/bin/python3"):
        return f"{job.out.inside}/bin/python3"
    return "/usr/bin/python3" if any("bin/python3" in p.tree for p in job.inputs.visible) else ""


def _compile(job: Job, python: str, names: Sequence[str]) -> None:
    script, listing = "job/bytecode.py", "job/files"
    disk.copy_file(template_path("build", "bytecode.py"), f"{job.folder}/{script}", 0o444)
    disk.write_new(f"{job.folder}/{listing}", b"\0".join(map(os.fsencode, names)))
    folders = job.step.derivation.platform.library_dirs
    search = [
        f"{top}/{folder}"
        for top in (python.removesuffix("/bin/python3"), "/usr")
        for folder in folders
    ]
    command = [python, "-BSs", f"/store/{script}", f"/store/{listing}"]
    job.run("bytecode", command, job.out.inside, {"LD_LIBRARY_PATH": ":".join(search)})
