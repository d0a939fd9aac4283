"""Finish unpacked Debian packages: make their alternatives, and report what dpkg would also do."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from derivations.recipes.recipe import Environment
from store.base import disk
from store.base.templates import template_path
from store.errors import StoreError
from store.registries.debian.alternatives import (
    Alternative,
    link_alternatives,
    parse_call,
    written_calls,
)
from store.registries.debian.hardcoded_usr_paths import redirect_host_paths
from store.registries.post_install_context import Installation, Unpacked
from store.seal.output_being_sealed import is_listed

# What debhelper adds for bytecode, which sealing writes, and for upgrades.
_ROUTINE = re.compile(
    r"^# Automatically added by dh_(python3|installdeb|installdocs|makeshlibs)\b.*?^# End auto",
    re.M | re.S,
)
_IDLE_LINE = re.compile(r"\s*(#.*|set -e|exit 0|matically added section|activate\S* ldconfig)?\s*")


def finish_debian(install: Installation) -> Environment:
    """Set up unpacked Debian packages, and return the variables that their programs need.

    The variables point the programs at data in the store path, and not in the host's /usr.
    """
    _make_alternatives(install)
    _name_skipped(install)
    variables = install.directory_variables()
    _check_host_paths(install, variables)
    return variables


def _say(install: Installation, text: str, names: Iterable[str]) -> None:
    if listed := ", ".join(names):
        install.reporter.event(install.step.name, f"{text}: {listed}")


def _make_alternatives(install: Installation) -> None:
    """Make the update-alternatives links, except where a dependency or `[links]` has the name."""
    links = install.step.derivation.links

    def is_declared(name: str) -> bool:
        directory, base = posixpath.split(name)
        patterns = map(posixpath.basename, links.get(f"{directory}/", ()))
        return name in links or any(fnmatchcase(base, pattern) for pattern in patterns)

    offering = [
        p for p in install.packages if "update-alternatives" in p.scripts.get("postinst", "")
    ]
    offered = list(_offered(install, offering)) if offering else []
    left = link_alternatives(
        install.out, offered, lambda n: is_declared(n) or bool(install.holder_below(n))
    )
    names = (next(iter(choice.links)) for choice in left)
    _say(
        install,
        "alternatives that stay as its requires have them",
        filter(install.holder_below, names),
    )


def _offered(install: Installation, packages: Sequence[Unpacked]) -> Iterator[Alternative]:
    calls = _recorded_calls(install, packages)
    for package in packages:
        try:
            found = calls[package.name] if calls else written_calls(package.scripts["postinst"])
            yield from filter(None, map(parse_call, found))
        except ValueError as error:
            raise StoreError(
                "install-script",
                f"{install.step.recipe_path}: cannot make the alternatives of {package.name}: "
                f"{error}",
                "list the package under [import] omit" if calls else "remove `bare`",
            ) from None


def _recorded_calls(
    install: Installation, packages: Sequence[Unpacked]
) -> dict[str, list[list[str]]]:
    calls: dict[str, list[list[str]]] = {}
    if not install.sandbox:
        return calls
    architecture = install.step.derivation.platform.cpu.short_name
    with install.sandbox("postinst", False) as inside:
        disk.copy_file(
            template_path("registries/debian", "postinst.sh"),
            f"{inside.directory}/job/script",
            0o444,
        )
        command = ["/usr/bin/timeout", "120", "/usr/bin/bash", "/store/job/script"]
        for package in packages:
            disk.write_new(f"{inside.directory}/job/postinst", package.scripts["postinst"].encode())
            disk.write_new(record := f"{inside.build}/calls", b"", 0o644)
            variables = {
                "DPKG_MAINTSCRIPT_PACKAGE": package.name,
                "DPKG_MAINTSCRIPT_ARCH": architecture,
            }
            inside.run("postinst", [*command, "/store/job/postinst"], "/build", variables)
            words = iter(os.fsdecode(disk.read_bytes(record)).split("\0")[:-1])
            calls[package.name] = [[next(words) for _ in range(int(count))] for count in words]
    return calls


def _name_skipped(install: Installation) -> None:
    def does_more(script: str) -> bool:
        lines = _ROUTINE.sub("", script).replace("\\\n", " ").splitlines()
        return not all(
            _IDLE_LINE.fullmatch(line) or "update-alternatives" in line for line in lines
        )

    scripted = (p.name for p in install.packages if any(map(does_more, p.scripts.values())))
    _say(install, "install scripts that are not run, but for their alternatives", scripted)
    _say(
        install,
        "left out, as part of a running system",
        (n for p in install.packages for n in p.dropped),
    )


def _check_host_paths(install: Installation, variables: Environment) -> None:
    step, out = install.step, install.out
    assert step.recipe.imports

    def holder_of(name: str) -> str | None:
        return "" if os.path.lexists(f"{out}/{name}") else install.holder_below(name)

    seal = step.derivation.seal
    left = redirect_host_paths(
        out, holder_of, lambda name: is_listed(name, (*seal.remove, *seal.keep_prefixes))
    )
    known = [*seal.host_paths, *install.paths_in_variables(variables)]
    left = {path: files for path, files in sorted(left.items()) if not is_listed(path, known)}
    asked = {name.partition("/")[0] for name in step.recipe.imports.packages}
    programs = {
        name for package in install.packages if package.name in asked for name in package.programs
    }
    optional = ("bin", "sbin", *install.facts.optional_directories)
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
    _say(
        install,
        "may read from the host, though the closure has its own",
        (f"/usr/{p}" for p in left),
    )
