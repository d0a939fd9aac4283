"""Run the link scripts and the activation scripts of conda packages, as conda does."""

import glob
import os
import re
from collections.abc import Mapping, Sequence

import msgspec

from derivations.graph_walk import dependencies_first
from derivations.recipes.recipe import Environment, Text, Variable
from store.base import disk
from store.base.templates import template_path
from store.errors import StoreError
from store.objects.embedded_prefixes import TEXT_PREFIX
from store.objects.merge_environment_variables import apply
from store.registries.conda import activation
from store.registries.conda.unreachable_plugin_warnings import extended_directories
from store.registries.post_install_context import BELOW, Installation, Unpacked
from store.seal.output_being_sealed import is_listed

_MESSAGES = ".messages.txt"
_SKIP = "if the package works without it, list it under [seal] remove"


def finish_conda(install: Installation) -> Environment:
    """Run the conda packages' post-link and activation scripts, and return the variables set.

    Scripts that the recipe's `[seal] remove` lists are skipped.
    """
    for script in _own(install, "bin/.*-pre-link.sh"):
        raise _cannot_run(install, script, "pre-link scripts are not run")
    scripts = _own(install, "bin/.*-post-link.sh")
    if linking := [p for p in _in_order(install.packages) if _post_link(p) in scripts]:
        _run_post_link(install, linking)
    variables = install.directory_variables(lambda path: _extends(install, path))
    for file in _own(install, "etc/conda/env_vars.d/*.json"):
        try:
            data = disk.read_bytes(f"{install.out}/{file}")
            values = msgspec.json.decode(data, type=dict[Variable, Text])
        except msgspec.DecodeError as error:
            raise _cannot_run(install, file, str(error)) from None
        variables |= _with_prefix(install, values)
    if scripts := _own(install, "etc/conda/activate.d/*.sh"):
        variables |= _activate(install, scripts, variables)
    _warn_of_unseen_plugins(install, variables)
    return variables


def _warn_of_unseen_plugins(install: Installation, variables: Environment) -> None:
    known = install.paths_in_variables(variables)
    found = extended_directories(install.out, install.below)
    for directory, seeker in sorted(found.items()):
        if not any(is_listed(directory, [path]) or is_listed(path, [directory]) for path in known):
            install.reporter.warn(
                f"{install.step.name} adds to {directory}, which {seeker} seeks only in its own "
                "store path; import both in one recipe, or name it in a variable under "
                "[environment]"
            )


def _own(install: Installation, pattern: str) -> list[str]:
    found = sorted(glob.glob(pattern, root_dir=install.out))
    return [name for name in found if not is_listed(name, install.step.derivation.seal.remove)]


def _extends(install: Installation, directory: str) -> bool:
    """Return whether `directory` lies in one, such as lib/python3.12, that a dependency has."""
    return install.holder_below("/".join(directory.split("/")[:2])) is not None


def _in_order(packages: Sequence[Unpacked]) -> list[Unpacked]:
    """Sort the packages with dependencies first, as far as their cycles allow."""
    named = {package.name: package for package in packages}

    def needs(name: str) -> list[str]:
        return [other for other in named[name].depends if other in named]

    return [named[name] for name in dependencies_first(named, needs)]


def _post_link(package: Unpacked) -> str:
    return f"bin/.{package.name}-post-link.sh"


def _run_post_link(install: Installation, packages: Sequence[Unpacked]) -> None:
    if not install.sandbox:
        raise _cannot_run(install, _post_link(packages[0]), "a bare recipe has no shell")
    prefix, site_packages = install.prefix, install.step.derivation.platform.site_packages
    with install.sandbox("link", True) as inside:
        for package in packages:
            variables = {"PREFIX": prefix, "CONDA_PREFIX": prefix, "PKG_NAME": package.name}
            variables |= {"PKG_VERSION": package.version, "PKG_BUILDNUM": str(package.build_number)}
            variables |= {"PYTHONPATH": f"{prefix}/{site_packages}", "PYTHONDONTWRITEBYTECODE": "1"}
            command = ["/usr/bin/bash", f"{prefix}/{_post_link(package)}"]
            try:
                inside.run("post-link", command, "/build", variables)
            except StoreError as error:
                if error.reason == "post-link-failed":
                    _show_messages(install)
                    error.message = f"{_post_link(package)} of {error.message}"
                    error.hint = (
                        f"it has no network and cannot change other recipes' files; {_SKIP}"
                    )
                raise
    _show_messages(install)
    _adopt_written_files(install)


def _show_messages(install: Installation) -> None:
    file = f"{install.out}/{_MESSAGES}"
    if os.path.isfile(file) and not os.path.islink(file):
        for line in filter(str.strip, os.fsdecode(disk.read_bytes(file)).splitlines()):
            install.reporter.event(install.step.name, line)
    disk.remove_tree(file)


def _adopt_written_files(install: Installation) -> None:
    """Make the files that conda's post-link scripts wrote relocatable.

    The sandbox's paths in them become the placeholder prefix, which relocation later replaces.
    """
    out = install.out
    for entry in disk.walk(out):
        name = entry.path[len(out) + 1 :]
        if entry.is_symlink():
            if (text := os.readlink(entry.path)).startswith(f"{BELOW}/"):
                os.unlink(entry.path)
                os.symlink("/usr" + text.removeprefix(BELOW), entry.path)
        elif entry.is_file() and entry.stat().st_mtime != disk.EPOCH:
            holder = install.holder_below(name)
            if holder and not is_listed(name, install.step.derivation.seal.remove):
                raise StoreError(
                    "collision",
                    f"{install.step.recipe_path}: a post-link script rewrites {name}, "
                    f"which {holder} holds",
                    "import the packages of both in one recipe",
                )
            if b"\0" not in (data := disk.read_bytes(entry.path)):
                text = _replace_prefixes(install, os.fsdecode(data), TEXT_PREFIX.decode(), True)
                disk.write_new(entry.path, os.fsencode(text), entry.stat().st_mode)
                # Sealing tells by the time that shipped bytecode is stale.
                os.utime(entry.path)


def _replace_prefixes(install: Installation, text: str, new: str, or_usr: bool = False) -> str:
    """Replace the paths at which the sandbox showed the packages with `new`, in `text`.

    A tool that normalises our padded prefix writes a plain /usr. With `or_usr`, that is replaced
    too where it leads to a file of these packages or their dependencies.
    """

    def replace(found: re.Match[str]) -> str:
        if found[0] != "/usr":
            return new
        path = found[1]
        held = install.holder_below(path)
        is_ours = or_usr and "/" in path and (held or os.path.lexists(f"{install.out}/{path}"))
        return new if is_ours else found[0]

    forms = [re.escape(install.prefix), BELOW, r"/usr/{32,}\.", r"(?<![\w/.])/usr(?=/([\w./+-]+))"]
    return re.sub("|".join(forms), replace, text)


def _with_prefix(install: Installation, values: Mapping[str, str]) -> dict[str, str]:
    return {name: _replace_prefixes(install, value, "$prefix") for name, value in values.items()}


def _activate(install: Installation, scripts: Sequence[str], own: Environment) -> Environment:
    if not install.sandbox:
        raise _cannot_run(install, scripts[0], "a bare recipe has no shell")
    prefix = install.prefix
    with install.sandbox("activate", False) as inside:
        given = {name: inside.variables[name] for name in ("HOME", "LC_ALL", "TMPDIR")}
        given |= {"PATH": f"{prefix}/bin:/usr/bin", "CONDA_PREFIX": prefix}
        for table in (*(t for package in install.below for t in package.run_environments), own):
            apply(given, table, prefix)
        disk.copy_file(
            template_path("registries/conda", "activate.sh"),
            f"{inside.directory}/job/script",
            0o444,
        )
        command = ["/usr/bin/bash", "/store/job/script", *(f"{prefix}/{s}" for s in scripts)]

        def read(name: str) -> str:
            if not os.path.isfile(file := f"{inside.build}/{name}") or os.path.islink(file):
                raise _cannot_run(install, " or ".join(scripts), "it ends the shell that reads it")
            text = os.fsdecode(disk.read_bytes(file))
            os.unlink(file)
            return text

        def environment(name: str) -> dict[str, str]:
            rows = (row.partition("=") for row in read(name).split("\0"))
            return _with_prefix(install, {key: value for key, _, value in rows})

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
            install.reporter.event(install.step.name, text)
    return variables


def _cannot_run(install: Installation, file: str, cause: str) -> StoreError:
    problem = f"{install.step.recipe_path}: conda would use {file}, and store cannot: {cause}"
    return StoreError("install-script", problem, _SKIP)
