"""What dpkg does after it has unpacked packages. We make their alternatives, and name the rest."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from derivations.recipes.recipe import Environment
from store.base import disk
from store.base.templates import template_path
from store.errors import StoreError
from store.imports.alternatives import Alternative, link_alternatives, parse_call, written_calls
from store.imports.folders import folder_variables, optional_folders, paths_in
from store.imports.host_paths import redirect_host_paths
from store.imports.package import Unpacked
from store.seal.output import is_listed
from store.stage.job import Job
from store.stage.prefix_job import has_shell, prefix_job

# What debhelper adds for bytecode, which sealing writes, and for upgrades.
_ROUTINE = re.compile(
    r"^# Automatically added by dh_(python3|installdeb|installdocs|makeshlibs)\b.*?^# End auto",
    re.M | re.S,
)
_IDLE_LINE = re.compile(r"\s*(#.*|set -e|exit 0|matically added section|activate\S* ldconfig)?\s*")


def finish_debian(job: Job, packages: Sequence[Unpacked]) -> Environment:
    """Return the variables that lead the packages' programs to their own directories."""
    _make_alternatives(job, packages)
    _name_skipped(job, packages)
    variables = folder_variables("debian", job.out.host, lambda _: True)
    _check_host_paths(job, packages, variables)
    return variables


def _say(job: Job, text: str, names: Iterable[str]) -> None:
    if listed := ", ".join(names):
        job.context.reporter.event(job.step.name, f"{text}: {listed}")


def _make_alternatives(job: Job, packages: Sequence[Unpacked]) -> None:
    """A name that a dependency or `[links]` has is left to it, so a closure keeps its one BLAS."""
    links = job.step.derivation.links

    def is_declared(name: str) -> bool:
        folder, base = posixpath.split(name)
        patterns = map(posixpath.basename, links.get(f"{folder}/", ()))
        return name in links or any(fnmatchcase(base, pattern) for pattern in patterns)

    def is_held(name: str) -> bool:
        return any(name in path.tree for path in job.inputs.run)

    offering = [p for p in packages if "update-alternatives" in p.scripts.get("postinst", "")]
    offered = list(_offered(job, offering)) if offering else []
    left = link_alternatives(job.out.host, offered, lambda n: is_declared(n) or is_held(n))
    names = (next(iter(choice.links)) for choice in left)
    _say(job, "alternatives that stay as its requires have them", filter(is_held, names))


def _offered(job: Job, packages: Sequence[Unpacked]) -> Iterator[Alternative]:
    calls = _recorded_calls(job, packages) if has_shell(job) else {}
    for package in packages:
        try:
            found = calls[package.name] if calls else written_calls(package.scripts["postinst"])
            yield from filter(None, map(parse_call, found))
        except ValueError as error:
            raise StoreError(
                "install-script",
                f"{job.step.recipe_path}: cannot make the alternatives of {package.name}: {error}",
                "list the package under [import] omit" if calls else "remove `bare`",
            ) from None


def _recorded_calls(job: Job, packages: Sequence[Unpacked]) -> dict[str, list[list[str]]]:
    calls: dict[str, list[list[str]]] = {}
    architecture = job.step.derivation.platform.cpu.debian
    with prefix_job(job, "postinst") as inside:
        disk.copy_file(template_path("build", "postinst.sh"), f"{inside.folder}/job/script", 0o444)
        command = ["/usr/bin/timeout", "120", "/usr/bin/bash", "/store/job/script"]
        for package in packages:
            disk.write_new(f"{inside.folder}/job/postinst", package.scripts["postinst"].encode())
            disk.write_new(record := f"{inside.build}/calls", b"", 0o644)
            variables = {
                "DPKG_MAINTSCRIPT_PACKAGE": package.name,
                "DPKG_MAINTSCRIPT_ARCH": architecture,
            }
            inside.run("postinst", [*command, "/store/job/postinst"], "/build", variables)
            words = iter(os.fsdecode(disk.read_bytes(record)).split("\0")[:-1])
            calls[package.name] = [[next(words) for _ in range(int(count))] for count in words]
    return calls


def _name_skipped(job: Job, packages: Sequence[Unpacked]) -> None:
    def does_more(script: str) -> bool:
        lines = _ROUTINE.sub("", script).replace("\\\n", " ").splitlines()
        return not all(
            _IDLE_LINE.fullmatch(line) or "update-alternatives" in line for line in lines
        )

    scripted = (p.name for p in packages if any(map(does_more, p.scripts.values())))
    _say(job, "install scripts that are not run, but for their alternatives", scripted)
    _say(job, "left out, as part of a running system", (n for p in packages for n in p.dropped))


def _check_host_paths(job: Job, packages: Sequence[Unpacked], variables: Environment) -> None:
    step, out = job.step, job.out.host
    assert step.recipe.imports

    def holder_of(name: str) -> str | None:
        if os.path.lexists(f"{out}/{name}"):
            return ""
        return next((path.name for path in job.inputs.run if name in path.tree), None)

    seal = step.derivation.seal
    left = redirect_host_paths(
        out, holder_of, lambda name: is_listed(name, (*seal.remove, *seal.keep_prefixes))
    )
    tables = [variables, *step.derivation.run_environments]
    tables += [table for path in job.inputs.run for table in path.run_environments]
    known = [*seal.host_paths, *paths_in(tables)]
    left = {path: files for path, files in sorted(left.items()) if not is_listed(path, known)}
    asked = {name.partition("/")[0] for name in step.recipe.imports.packages}
    programs = {name for package in packages if package.name in asked for name in package.programs}
    optional = ("bin", "sbin", *optional_folders("debian"))
    if lines := [
        f"\n  {file} reads /usr/{path}"
        for path, files in left.items()
        for file in sorted(programs.intersection(files))[:1]
        if not is_listed(path, optional)
    ]:
        raise StoreError(
            "host-path",
            f"{step.recipe_path}: these programs would look on the host for files that the "
            f"import holds:{''.join(lines)}",
            "if a variable can name the place, set it to $prefix/... under [run] environment; "
            "if they work without it, list the path, less /usr/, under [seal] host-paths",
        )
    _say(job, "may read from the host, though the closure has its own", (f"/usr/{p}" for p in left))
