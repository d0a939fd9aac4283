"""Compile a build's Python files in a sandbox, or link their bytecode from an earlier build.

The bytecode of each top-level Python package is a layer. Its key is a digest of all that the
sandbox reads for it: the package's files, and a Python that sees none of the build's other inputs.
"""

import contextlib
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import msgspec
from blake3 import blake3

from derivations.derivation import Derivation
from derivations.recipes import project_pin_tables
from store.base import disk
from store.base.templates import render
from store.base.untrusted_directories import is_real_directory, make_directories
from store.objects.dependency_seen_by_build import StagedPackage, key_of
from store.objects.file_digest_cache import Member, ScannedFiles, finish_and_list
from store.objects.launch.python_search_path import PYTHON
from store.objects.reusable_unpacked_layers import BuildLayers, Layer
from store.seal.bytecode import Compiler, Source, source_of
from store.stage.build_inputs import Build, Inputs
from store.stage.sandbox_job import Job
from store.views.merge_and_collision_rules import OWN_PYTHON

_TOP_LEVEL = re.compile(r".*?/(?:site|dist)-packages/[^/]+")
_VISIBLE_PYTHON = f"/usr/{PYTHON}"
# From this size on, the disk takes an import's files while the processors compile.
_WORTH_SYNCING_EARLY = 64 << 20


def bytecode_compiler(job: Job, layers: BuildLayers) -> Compiler | None:
    """Return the function that compiles the output of `job`, or None if it sees no Python."""
    own = f"{job.out.host}/{PYTHON}"
    if os.path.islink(own):
        # The link is not sealed yet. If it is absolute, it leads to the host's Python from here.
        own = f"{job.out.host}/bin/{os.path.basename(os.readlink(own))}"
    may_hold_python = job.step.pins or job.step.name == project_pin_tables.PYTHON
    if job.inputs.base and may_hold_python and os.path.isfile(own):
        return partial(_compile, job, layers, f"{job.out.inside}/{PYTHON}", job.inputs)
    if pythons := list(filter(_has_python, job.inputs.visible)):
        needed, given = set(job.inputs.with_requirements(pythons)), job.inputs
        run, tools = ([p for p in layer if p in needed] for layer in (given.run, given.tools))
        inputs = Inputs(given.platform, run, tools, given.base, [], ())
        return partial(_compile, job, layers, _VISIBLE_PYTHON, inputs)
    return None


def _has_python(package: StagedPackage) -> bool:
    return PYTHON in package.tree and package.tree[PYTHON].value != f"../{OWN_PYTHON}"


def _compile(
    job: Job, layers: BuildLayers, python: str, inputs: Inputs, sources: Mapping[str, Source]
) -> Collection[str]:
    script = render("build", "bytecode.py")
    compiler = key_of("bytecode", [inputs, blake3(script).hexdigest()])
    packages: dict[str, dict[str, Source]] = defaultdict(dict)
    for name, source in sources.items():
        packages[_package_of(name)][name] = source
    # The output's own Python is not among the inputs, so no key could cover it.
    keys = {
        package: blake3(ascii([compiler, files]).encode()).hexdigest(16)
        for package, files in packages.items()
        if python == _VISIBLE_PYTHON
    }
    pooled: dict[str, tuple[Member, str]] = {}
    new: dict[str, tuple[Member, str]] = {}
    with job.context.store.keeping_pool():
        for package, key in keys.items():
            if layer := layers.find(key):
                pooled |= {name: (member, "") for name, member in layer.members.items()}
                del packages[package]
        if packages:
            missing = {name: s for files in packages.values() for name, s in files.items()}
            is_large = layers.size > _WORTH_SYNCING_EARLY
            with disk.syncing_meanwhile(job.out.host) if is_large else contextlib.nullcontext():
                directory = _run(job, python, inputs, script, missing)
            new = _results(directory, list(missing), layers.scanned)
            made: dict[str, dict[str, Member]] = {package: {} for package in packages}
            for name, (member, _) in sorted(new.items()):
                made[_package_of(source_of(name))][name] = member
            for package in made.keys() & keys.keys():
                layers.add(keys[package], Layer(made[package]))
        names = {*pooled, *new}
        for cache in {name.rpartition("/")[0] for name in names}:
            if not is_real_directory(f"{job.out.host}/{cache}"):
                make_directories(job.out.host, cache)
        for name in names:
            disk.remove_tree(f"{job.out.host}/{name}")
        layers.link(pooled)
        layers.move_in(new)
    return names


def _results(
    directory: str, sources: Sequence[str], scanned: ScannedFiles
) -> dict[str, tuple[Member, str]]:
    """Map the output's name for each file of bytecode in `directory` to its member and file."""
    by_index = {f"{index}.py": source for index, source in enumerate(sources)}
    results = {}
    for file, member in finish_and_list(directory, scanned).items():
        if member.scan and (source := by_index.get(source_of(file))):
            parent, base = posixpath.split(source.removesuffix(".py"))
            name = posixpath.join(parent, "__pycache__", f"{base}.{file.partition('.')[2]}")
            if source_of(name) == source:
                results[name] = member, f"{directory}/{file}"
    return results


def _package_of(name: str) -> str:
    """Return the top-level package or module that has the source `name`, or '' for all the rest."""
    return found[0] if (found := _TOP_LEVEL.match(name)) else ""


def _run(
    job: Job, python: str, inputs: Inputs, script: bytes, sources: Mapping[str, Source]
) -> str:
    """Compile `sources` with the sandbox's `python`. Return the directory that has the results."""
    platform = inputs.platform
    build = Build(Derivation(job.step.name, "0", "", platform), inputs)
    # The output shares files with other store paths.
    out = msgspec.structs.replace(job.out, writable=False)
    inside = Job(job.context, job.step, build, f"{job.directory}-bytecode", out, job.lease)
    lines = (("S" if source.has_sites else "-") + name for name, source in sources.items())
    disk.write_new(f"{inside.directory}/job/files", b"\0".join(map(os.fsencode, lines)))
    disk.write_new(f"{inside.directory}/job/bytecode.py", script)
    os.mkdir(f"{inside.build}/__pycache__")
    tops = (python.removesuffix(f"/{PYTHON}"), "/usr")
    search = ":".join(f"{top}/{directory}" for top in tops for directory in platform.library_dirs)
    command = [python, "-BSs", "/store/job/bytecode.py", "/store/job/files", "/build"]
    inside.run("bytecode", command, out.inside, {"LD_LIBRARY_PATH": search})
    return inside.build
