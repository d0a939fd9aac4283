"""What conda does after it has linked packages: it runs their link and activation scripts."""

import filecmp
import glob
import os
import re
from collections.abc import Mapping, Sequence

import msgspec

from derivations.recipes.recipe import Environment, Text, Variable
from derivations.walk import dependencies_first
from store.base import disk
from store.base.templates import template_path
from store.errors import StoreError
from store.imports import activation
from store.imports.folders import folder_variables, paths_in
from store.imports.package import Unpacked
from store.imports.plugins import extended_folders
from store.objects.environment import apply
from store.objects.sites import TEXT_PREFIX
from store.seal.output import is_listed
from store.stage.job import Job
from store.stage.prefix_job import BELOW, has_shell, prefix_job

_MESSAGES = ".messages.txt"
_SKIP = "if the package works without it, list it under [seal] remove"
_OPENMP = ("lib/libgomp.so.1", "lib/libomp.so", "lib/libiomp5.so")


def finish_conda(job: Job, packages: Sequence[Unpacked]) -> Environment:
    """Run the scripts, but for those that `[seal] remove` lists. Return the variables they set."""
    _require_one_openmp(job)
    for script in _own(job, "bin/.*-pre-link.sh"):
        raise _cannot_run(job, script, "pre-link scripts are not run")
    scripts = _own(job, "bin/.*-post-link.sh")
    if linking := [p for p in _in_order(packages) if _post_link(p) in scripts]:
        _run_post_link(job, linking)
    variables = folder_variables("conda", job.out.host, lambda path: _extends(job, path))
    for file in _own(job, "etc/conda/env_vars.d/*.json"):
        try:
            data = disk.read_bytes(f"{job.out.host}/{file}")
            values = msgspec.json.decode(data, type=dict[Variable, Text])
        except msgspec.DecodeError as error:
            raise _cannot_run(job, file, str(error)) from None
        variables |= _with_prefix(job, values)
    if scripts := _own(job, "etc/conda/activate.d/*.sh"):
        variables |= _activate(job, scripts, variables)
    _warn_of_unseen_plugins(job, variables)
    return variables


def _warn_of_unseen_plugins(job: Job, variables: Environment) -> None:
    tables = [variables, *job.step.derivation.run_environments]
    known = paths_in([*tables, *(t for p in job.inputs.run for t in p.run_environments)])
    found = extended_folders(job.out.host, job.inputs.run)
    for folder, seeker in sorted(found.items()):
        if not any(is_listed(folder, [path]) or is_listed(path, [folder]) for path in known):
            job.context.reporter.warn(
                f"{job.step.name} adds to {folder}, which {seeker} seeks only in its own store "
                "path; import both in one recipe, or name it in a variable under [environment]"
            )


def _own(job: Job, pattern: str) -> list[str]:
    found = sorted(glob.glob(pattern, root_dir=job.out.host))
    return [name for name in found if not is_listed(name, job.step.derivation.seal.remove)]


def _extends(job: Job, folder: str) -> bool:
    """Whether the import adds to a directory of an interpreter that another import holds."""
    top = "/".join(folder.split("/")[:2])
    return any(top in path.tree for path in job.inputs.run)


def _require_one_openmp(job: Job) -> None:
    tops = [job.out.host, *(path.location for path in job.inputs.run)]
    files = [file for top in tops for name in _OPENMP if os.path.isfile(file := f"{top}/{name}")]
    if not all(filecmp.cmp(files[0], file, shallow=False) for file in files[1:]):
        raise StoreError(
            "two-openmp-runtimes",
            f"{job.step.recipe_path}: its closure would hold both GNU's and LLVM's OpenMP "
            "runtime, and parallel code would give wrong results",
            "add the default gcc-runtime to requires, and lock again",
        )


def _in_order(packages: Sequence[Unpacked]) -> list[Unpacked]:
    """Dependencies first, as far as the cycles that conda has allow."""
    named = {package.name: package for package in packages}

    def needs(name: str) -> list[str]:
        return [other for other in named[name].depends if other in named]

    return [named[name] for name in dependencies_first(named, needs)]


def _post_link(package: Unpacked) -> str:
    return f"bin/.{package.name}-post-link.sh"


def _run_post_link(job: Job, packages: Sequence[Unpacked]) -> None:
    if not has_shell(job):
        raise _cannot_run(job, _post_link(packages[0]), "a bare recipe has no shell")
    prefix, site_packages = job.out.inside, job.step.derivation.platform.site_packages
    with prefix_job(job, "link", writable=True) as inside:
        for package in packages:
            variables = {"PREFIX": prefix, "CONDA_PREFIX": prefix, "PKG_NAME": package.name}
            variables |= {"PKG_VERSION": package.version, "PKG_BUILDNUM": str(package.build_number)}
            variables |= {"PYTHONPATH": f"{prefix}/{site_packages}", "PYTHONDONTWRITEBYTECODE": "1"}
            command = ["/usr/bin/bash", f"{prefix}/{_post_link(package)}"]
            try:
                inside.run("post-link", command, "/build", variables)
            except StoreError as error:
                if error.reason == "post-link-failed":
                    _show_messages(job)
                    error.message = f"{_post_link(package)} of {error.message}"
                    error.hint = (
                        f"it has no network and cannot change other recipes' files; {_SKIP}"
                    )
                raise
    _show_messages(job)
    _adopt_written_files(job)


def _show_messages(job: Job) -> None:
    file = f"{job.out.host}/{_MESSAGES}"
    if os.path.isfile(file) and not os.path.islink(file):
        for line in filter(str.strip, os.fsdecode(disk.read_bytes(file)).splitlines()):
            job.context.reporter.event(job.step.name, line)
    disk.remove_tree(file)


def _adopt_written_files(job: Job) -> None:
    """Put the placeholder where a script wrote a path of the sandbox."""
    out = job.out.host
    for entry in disk.walk(out):
        name = entry.path[len(out) + 1 :]
        if entry.is_symlink():
            if (text := os.readlink(entry.path)).startswith(f"{BELOW}/"):
                os.unlink(entry.path)
                os.symlink("/usr" + text.removeprefix(BELOW), entry.path)
        elif entry.is_file() and entry.stat().st_mtime != disk.EPOCH:
            holder = next((path for path in job.inputs.run if name in path.tree), None)
            if holder and not is_listed(name, job.step.derivation.seal.remove):
                raise StoreError(
                    "collision",
                    f"{job.step.recipe_path}: a post-link script rewrites {name}, "
                    f"which {holder.name} holds",
                    "import the packages of both in one recipe",
                )
            if b"\0" not in (data := disk.read_bytes(entry.path)):
                text = _replace_prefixes(job, os.fsdecode(data), TEXT_PREFIX.decode(), True)
                disk.write_new(entry.path, os.fsencode(text), entry.stat().st_mode)
                # Sealing tells by the time that shipped bytecode is stale.
                os.utime(entry.path)


def _replace_prefixes(job: Job, text: str, new: str, or_usr: bool = False) -> str:
    """`or_usr` also takes a plain /usr, as a tool writes that tidies the placeholder."""

    def replace(found: re.Match[str]) -> str:
        if found[0] != "/usr":
            return new
        path = found[1]
        held = any(path in other.tree for other in job.inputs.run)
        is_ours = or_usr and "/" in path and (held or os.path.lexists(f"{job.out.host}/{path}"))
        return new if is_ours else found[0]

    forms = [re.escape(job.out.inside), BELOW, r"/usr/{32,}\.", r"(?<![\w/.])/usr(?=/([\w./+-]+))"]
    return re.sub("|".join(forms), replace, text)


def _with_prefix(job: Job, values: Mapping[str, str]) -> dict[str, str]:
    return {name: _replace_prefixes(job, value, "$prefix") for name, value in values.items()}


def _activate(job: Job, scripts: Sequence[str], own: Environment) -> Environment:
    if not has_shell(job):
        raise _cannot_run(job, scripts[0], "a bare recipe has no shell")
    prefix = job.out.inside
    given = {name: job.variables[name] for name in ("HOME", "LC_ALL", "TMPDIR")}
    given |= {"PATH": f"{prefix}/bin:/usr/bin", "CONDA_PREFIX": prefix}
    for package in job.inputs.run:
        for table in package.run_environments:
            apply(given, table, prefix)
    apply(given, own, prefix)
    with prefix_job(job, "activate") as inside:
        disk.copy_file(template_path("build", "activate.sh"), f"{inside.folder}/job/script", 0o444)
        command = ["/usr/bin/bash", "/store/job/script", *(f"{prefix}/{s}" for s in scripts)]

        def read(name: str) -> str:
            if not os.path.isfile(file := f"{inside.build}/{name}") or os.path.islink(file):
                raise _cannot_run(job, " or ".join(scripts), "it ends the shell that reads it")
            text = os.fsdecode(disk.read_bytes(file))
            os.unlink(file)
            return text

        def environment(name: str) -> dict[str, str]:
            rows = (row.partition("=") for row in read(name).split("\0"))
            return _with_prefix(job, {key: value for key, _, value in rows})

        inside.variables = given
        inside.run("activation", command, "/build")
        before, plain = environment("before"), environment("after")
        old = {name: activation.OLD for name in activation.changed(before, plain) if name != "PATH"}
        inside.run("activation", command, "/build", old)
        variables, personal = activation.as_variables(before, plain, environment("after"))
        functions = read("functions").split()
    for what, names in (("variables", personal), ("shell functions and aliases", functions)):
        if names:
            text = f"these {what} of conda's activation cannot be stored: {', '.join(names)}"
            job.context.reporter.event(job.step.name, text)
    return variables


def _cannot_run(job: Job, file: str, cause: str) -> StoreError:
    problem = f"{job.step.recipe_path}: conda would use {file}, and store cannot: {cause}"
    return StoreError("install-script", problem, _SKIP)
