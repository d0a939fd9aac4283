"""Make a package's files: unpack what it imports, run its build script, and make it relocatable."""

import os
import time

import msgspec

from derivations.derivation import Step
from derivations.errors import InputError
from derivations.file_tree import Tree
from derivations.plan.compiler_flags import HOST_LANGUAGES
from derivations.recipes.platforms import RULES
from derivations.recipes.recipe import Seal
from sandbox.spec import Bind, Usage
from store.base import disk
from store.base.templates import template_path
from store.base.units import count_text
from store.build.compile_bytecode import bytecode_compiler
from store.build.development_build_directory import KeptTree
from store.build.install_registry_packages import install_packages
from store.build.resumable_attempt import Attempt
from store.build.unpack_sources import stage_patches, stage_sources
from store.build.vary_environment_for_audit import vary
from store.context import Context
from store.errors import StoreError
from store.fetch.rust_crates import CARGO_CONFIG, stage_crates
from store.objects.embedded_prefixes import sandbox_prefix
from store.objects.generated_trees import link_node
from store.objects.manifest import Provenance, method_of
from store.schedule.estimate_build_resources import require_disk
from store.seal.output_being_sealed import Output
from store.seal.place_cpu_optimised_libraries import take_libraries
from store.seal.run_all_steps import seal
from store.stage.build_inputs import Build
from store.stage.build_log import BuildError
from store.stage.sandbox_job import Job
from store.views.hard_link_trees_for_sandboxes import SandboxPlan

_RUN_SCRIPT = ("/usr/bin/bash", "/store/job/build.sh")


def produce(
    context: Context, step: Step, build: Build, attempt: Attempt
) -> tuple[Tree, Provenance]:
    """Run the build `step`, leaving relocatable files in `attempt.out`.

    Returns their listing, and how they were made.
    """
    derivation, inputs = build.derivation, build.inputs
    # A cluster's worker gets its steps from another installation.
    if derivation.platform.rules != RULES:
        raise InputError(
            "newer-format",
            f"{step.name} was planned for build rules "
            f"{derivation.platform.rules}, and this release has {RULES}",
            "install the same release of store on the client and on each worker",
        )
    os.mkdir(attempt.out)
    if not (derivation.script or step.pins or derivation.links) and derivation.seal == Seal():
        # It has no files, so the listings of all that it gathers need not be read.
        return {}, Provenance("gathered", int(time.time()), weakened=context.settings.weakened)
    mount = Bind(attempt.out, sandbox_prefix(step.name), writable=True)
    directory = f"{attempt.scratch}/sandbox"
    # Installing an import's packages reads `[seal]` and `[links]` too.
    given = build if step.pins else build.without_sealing()
    job = Job(context, step, given, directory, mount, attempt.lease)
    key = given.key()
    if provenance := attempt.restore(key):
        context.reporter.event(step.name, "resuming from what its script left")
    else:
        require_disk(context, step, attempt.scratch)
        provenance = (_fill_from_checkout if derivation.develop else _fill)(job, attempt)
        if derivation.script and not (step.pins or derivation.develop):
            with attempt.phase("seal"):
                attempt.finish(key, provenance)
    output = Output(
        attempt.out, derivation, inputs.run, context.reporter.warn, attempt.layers.scanned
    )
    links: SandboxPlan = {name: link_node(p.location) for name, p in output.closure.items()}
    with attempt.phase("seal"), attempt.lease.trees.temporary("closure", links) as deps:
        compiler = bytecode_compiler(job, attempt.layers)
        tree = seal(output, inputs.visible, compiler, deps)
    return tree, msgspec.structs.replace(
        provenance,
        finished=int(time.time()),
        seconds=round(sum(attempt.phases.values()), 2),
        weakened=tuple(sorted({*provenance.weakened, *context.settings.weakened})),
    )


def _fill(job: Job, attempt: Attempt) -> Provenance:
    """Fill a build's `$out`: unpack the packages that it imports, and run its script."""
    context, step, peak, resumed = job.context, job.step, Usage(), ""
    varied: tuple[str, ...] = ()
    if step.pins:
        context.reporter.step(step.name, f"importing {count_text(len(step.pins), 'package')}")
        with attempt.phase("stage"):
            install_packages(job, attempt.scratch, attempt.layers)
    if step.derivation.script:
        with attempt.phase("stage"):
            attempt.layers.unshare()
            resumed = attempt.directory_to_resume()
            context.reporter.event(step.name, _beginning(job, bool(resumed)))
            if resumed:
                job.build, job.variables["RESUMED"] = resumed, "1"
                write_scripts(job)
            else:
                prepare_build(job)
            job.mounts()
            change, varied = vary(job, attempt.options.vary)
        attempt.build = job.build
        with attempt.phase("script"):
            peak = job.run("build", _RUN_SCRIPT, change=change, cached=True)
            if step.recipe.build.system:
                _require_files(step, attempt.out)
            for target in step.derivation.cpu_targets:
                more = _add_cpu_target(job, attempt, target)
                seconds = peak.cpu_seconds + more.cpu_seconds
                peak = Usage(
                    max(peak.memory, more.memory), max(peak.largest, more.largest), seconds
                )
    return Provenance(
        method_of(step),
        peak_memory=peak.memory,
        disk=disk.disk_used(attempt.scratch) if step.derivation.script else attempt.layers.size,
        jobs=job.lease.most_jobs,
        weakened=context.settings.weakened,
        touched=bool(resumed),
        cpu_seconds=round(peak.cpu_seconds, 2),
        largest_process=peak.largest,
        phases=dict(attempt.phases),
        varied=varied,
    )


def _require_files(step: Step, out: str) -> None:
    if all(entry.is_dir(follow_symlinks=False) for entry in disk.walk(out)):
        raise StoreError(
            "missing-output",
            f"the build of {step.name} ({step.recipe_path}) installed no file into $out",
            f"`store log {step.name}` shows whether it installs elsewhere; if it has no rule to "
            "install, copy the files to $out with `after` under [build]",
        )


def _add_cpu_target(plain: Job, attempt: Attempt, target: str) -> Usage:
    """Run the script of the build `plain` again for `target`, and add its libraries to `$out`."""
    context, step, derivation = plain.context, plain.step, plain.step.derivation
    context.reporter.event(step.name, f"building again for {target}")
    flags = {key: (*derivation.flags.get(key, ()), f"-march={target}") for key in HOST_LANGUAGES}
    build = plain.given.with_fields(
        flags=derivation.flags | flags,
        build_environment=derivation.build_environment | {"CPU_TARGET": target},
    )
    os.makedirs(built := f"{attempt.scratch}/{target}/out")
    out = msgspec.structs.replace(plain.out, host=built)
    job = Job(context, step, build, f"{attempt.scratch}/{target}/sandbox", out, plain.lease)
    prepare_build(job)
    job.mounts()
    change, _ = vary(job, attempt.options.vary)
    try:
        usage = job.run("build", _RUN_SCRIPT, change=change, cached=True)
    except BuildError as error:
        error.hint += f"\nthis was the build for {target}; if it runs what it compiles, "
        error.hint += "this machine's processor must have that level"
        raise
    if not take_libraries(built, attempt.out, target, derivation.platform.cpu.elf_machine):
        problem = f"{step.name} has cpu-targets, but installs no shared library"
        hint = f"build one, or remove that key from {step.recipe_path}"
        raise StoreError("missing-output", problem, hint)
    disk.remove_tree(f"{attempt.scratch}/{target}")
    return usage


def _fill_from_checkout(job: Job, attempt: Attempt) -> Provenance:
    """Run the build script of a development checkout, in the build tree kept from last time."""
    context, step, kept = job.context, job.step, KeptTree(job.context, job.step)
    attempt.hold(kept.locked())
    job.build = kept.build
    with attempt.phase("stage"):
        if step.pins:
            install_packages(job, attempt.scratch, attempt.layers)
            attempt.layers.unshare()
        variables = kept.update(job.given, clean=step.path in attempt.options.replacing)
        if variables is None:
            prepare_build(job)
        else:
            write_scripts(job)
        if variables or not step.patches:
            kept.save()
        job.mounts()
    context.reporter.event(step.name, f"building from {kept.origin.source.path}")
    with attempt.phase("script"):
        try:
            peak = job.run(
                "build",
                _RUN_SCRIPT,
                variables=variables or {},
                cached=True,
            )
        except BuildError as error:
            if error.reason == "build-failed":
                kept.save()
            raise
    kept.save(succeeded=True)
    return Provenance(
        "built",
        peak_memory=peak.memory,
        jobs=job.lease.most_jobs,
        touched=True,
        cpu_seconds=round(peak.cpu_seconds, 2),
        largest_process=peak.largest,
    )


def _beginning(job: Job, resumed: bool) -> str:
    text = f"{'resuming' if resumed else 'building'} with {count_text(job.jobs, 'job')}"
    more = job.parallelism.borrows and job.jobs < job.context.settings.jobs
    return f"{text}, and more as they come free" if more else text


def prepare_build(job: Job) -> None:
    """Put the sources, patches and scripts of a build into the directories of its sandbox."""
    stage_patches(job.step, f"{job.directory}/job/patches")
    stage_sources(job.context, job.step, f"{job.build}/src")
    if _reads_crates(job):
        # cargo finds it from any directory below /build, whatever its home is.
        os.makedirs(f"{job.build}/.cargo", exist_ok=True)
        config = CARGO_CONFIG.format("/store/job/crates")
        disk.write_new(f"{job.build}/.cargo/config.toml", config.encode())
    write_scripts(job)


def write_scripts(job: Job) -> None:
    disk.write_new(f"{job.directory}/job/script", job.step.derivation.script.encode())
    disk.copy_file(template_path("build", "build.sh"), f"{job.directory}/job/build.sh", 0o444)
    if _reads_crates(job):
        stage_crates(job.context, job.step, f"{job.build}/src", f"{job.directory}/job/crates")


def _reads_crates(job: Job) -> bool:
    return any(package.toolchain.reads_crates for package in job.inputs.visible)
