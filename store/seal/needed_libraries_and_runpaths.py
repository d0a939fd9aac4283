"""Check that every needed library is declared, and let each ELF file find what it needs."""

import os
import posixpath
from collections.abc import Collection, Iterable, Sequence

from derivations.graph_walk import nearest_first
from store.base.disk import write_new
from store.base.elf import Elf, overwrite_search_path, read_elf
from store.base.untrusted_directories import is_real_directory
from store.objects.dependency_seen_by_build import StagedPackage
from store.objects.launch.launcher_script import program_stub, sidecar
from store.seal.glibc_and_processor_checks import name_foreign_files, require_glibc
from store.seal.output_being_sealed import (
    Output,
    PackagePath,
    has_sandbox_prefix,
    matches,
    merged_path,
)
from store.seal.place_cpu_optimised_libraries import link_targets_too, plain_directory
from store.seal.symlinks import add_link
from store.views.environment_variables import DRIVER_LIBRARIES
from store.views.merge_and_collision_rules import route

# What is there to link against, and must never be loaded.
_LINK_TIME_ONLY = ("*/stubs", "*/sysroot/*", "lib32", "*/32")
_PROGRAMS = ("bin/*", "*/bin/*", "sbin/*", "libexec/*")


def connect_libraries(
    output: Output, visible: Sequence[StagedPackage], debug_files: Collection[str]
) -> None:
    """Set each ELF file's RUNPATH, or add links or a launcher, so that it finds its libraries.

    `debug_files` get no launcher, as gdb reads them by their names.
    Raises StoreError if a library is missing, and then names the package of `visible` that has it.
    """
    loadable = [
        name for name in output.programs if not matches(posixpath.dirname(name), _LINK_TIME_ONLY)
    ]
    elves = {name: elf for name in loadable if (elf := _read(output, f"{output.directory}/{name}"))}
    # An import has thousands of other files, and its registry has one processor.
    name_foreign_files(output, (n for n in loadable if n not in elves and not output.imported))
    if not elves:
        return
    require_glibc(output, elves)
    libraries = _Libraries(output)
    needs = {name: libraries.needs(name, elf) for name, elf in elves.items()}
    unmet = [(name, soname) for name in needs for soname, by in needs[name].items() if not by]
    if unmet:
        raise _undeclared(output, unmet, visible)
    if libraries.has_cpu_targets:
        link_targets_too(output)
    aliases = _aliases(output)
    for name, elf in elves.items():
        found = {soname: directory for soname, directory in needs[name].items() if directory}
        if output.derivation.script and (not output.imported or _has_room(elf)):
            _set_runpath(output, name, elf, list(found.values()), aliases.get(name, []))
        if not (output.platform.loader or _has_room(elf)):
            libraries.link_in(found)
            if private := _private_directory(output, name, elf):
                libraries.link_in(found, private)
        if elf.is_program and matches(name, ["bin/*"] if output.imported else _PROGRAMS):
            if name not in debug_files:
                _launch_if_needed(output, name, found)
        elif not (output.imported or output.platform.loader or _has_room(elf)):
            _require_reachable(output, name, found)
    if libraries.has_cpu_targets:
        # For the links that `link_in` has added.
        link_targets_too(output)


class _Libraries:
    """An index of the directories that hold each shared library at run time."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._host = (*output.platform.host_libraries, *output.derivation.seal.host_libraries)
        self._linked: set[str] = set()
        self.has_cpu_targets = False
        self._directories: dict[str, list[PackagePath]] = {}
        listed = output.names()
        candidates = (name for name in (*listed.files, *listed.links) if ".so" in name)
        own = sorted(name for name in candidates if os.path.isfile(f"{output.directory}/{name}"))
        for package, names in [("", own), *((n, p.tree) for n, p in output.closure.items())]:
            for name in names:
                if ".so" in name:
                    directory, _, base = name.rpartition("/")
                    # Only the loader may choose such a directory, as not every host can run it.
                    if plain_directory(directory) != directory:
                        self.has_cpu_targets = True
                    elif not matches(directory, _LINK_TIME_ONLY):
                        self._directories.setdefault(base, []).append((package, directory))

    def needs(self, name: str, elf: Elf) -> dict[str, PackagePath | None]:
        """Return the directory of each library that `elf` needs from the closure, or None."""
        asked = _translated(self._output, name, elf.search)
        return {
            soname: self._best(soname, asked)
            for soname in elf.needed
            if not matches(soname, self._host) and not soname.startswith("$ORIGIN")
        }

    def link_in(self, found: dict[str, PackagePath], into: str = "") -> None:
        """Link the libraries `found` into the package's lib, or `into`, for prebuilt files.

        A library loaded through a link looks beside that link, so its own needs follow it.
        """
        output = self._output

        def link(library: tuple[str, PackagePath]) -> list[tuple[str, PackagePath]]:
            soname, (package, directory) = library
            name = f"{into or directory}/{soname}"
            if package and directory in output.platform.library_dirs and name not in self._linked:
                self._linked.add(name)
                target = (package, f"{directory}/{soname}")
                if not os.path.lexists(f"{output.directory}/{name}"):
                    add_link(output, name, target)
                if os.path.isfile(file := output.on_disk(target)) and (elf := _read(output, file)):
                    return [(n, by) for n, by in self.needs(target[1], elf).items() if by]
            return []

        nearest_first(found.items(), link)

    def _best(self, soname: str, asked: Sequence[PackagePath]) -> PackagePath | None:
        def rank(target: PackagePath) -> tuple[bool, bool, bool]:
            usual = target[1] in self._output.platform.library_dirs
            passes_on = bool(target[0]) and ".store/deps/" in self._link_text(target, soname)
            return target not in asked or passes_on, not usual, passes_on

        return min(self._directories.get(soname, ()), key=rank, default=None)

    def _link_text(self, target: PackagePath, soname: str) -> str:
        return self._output.closure[target[0]].tree[posixpath.join(target[1], soname)].value


def _read(output: Output, file: str) -> Elf | None:
    return read_elf(file, output.platform.cpu.elf_machine)


def _translated(output: Output, name: str, search: Iterable[str]) -> list[PackagePath]:
    """Return the directories of a RUNPATH that will still exist outside the sandbox."""
    targets, usual = [], output.platform.library_dirs
    origin = posixpath.dirname(name)
    if output.derivation.cpu_targets:
        # A target's library was linked to lie where the plain one does.
        origin = plain_directory(origin)
    for entry in (entry.replace("${ORIGIN}", "$ORIGIN") for entry in search):
        if entry.startswith("$ORIGIN"):
            directory = posixpath.normpath(entry.replace("$ORIGIN", origin or ".", 1))
            if not directory.startswith(".."):
                targets.append(("", directory))
        elif output.package_named_by(entry) and (target := output.locate(entry)):
            targets.append(target)
        elif not output.imported and (directory := merged_path(posixpath.normpath(entry))):
            # A directory of the merged prefix is that of each package that has it.
            holders = () if directory in usual else ("", *output.closure)
            targets += [(p, directory) for p in holders if output.is_directory((p, directory))]
    return targets


def _private_directory(output: Output, name: str, elf: Elf) -> str:
    """Return a directory that the ELF file searches if its RUNPATH lacks lib, as in wheels, or ''.

    Without links there, it would load the host's libstdc++, and so would all that is loaded after
    it.
    """
    asked = [
        directory for package, directory in _translated(output, name, elf.search) if not package
    ]
    if any(directory in output.platform.library_dirs for directory in asked):
        return ""
    # Its own directory first.
    asked.sort(key=lambda directory: directory != posixpath.dirname(name))
    return next(
        (directory for directory in asked if is_real_directory(f"{output.directory}/{directory}")),
        "",
    )


def _has_room(elf: Elf) -> bool:
    return any(entry.startswith("/~/") for entry in elf.search)


def _aliases(output: Output) -> dict[str, list[str]]:
    """Return, for each library, the directories that hold a link to it."""
    aliases: dict[str, list[str]] = {}
    top = os.path.realpath(output.directory)
    for name in output.links():
        if ".so" in name:
            real = os.path.realpath(f"{output.directory}/{name}").removeprefix(f"{top}/")
            aliases.setdefault(real, []).append(posixpath.dirname(name))
    return aliases


def _set_runpath(
    output: Output, name: str, elf: Elf, needed: list[PackagePath], aliases: list[str]
) -> None:
    if not elf.search:
        return
    direct = [d.name for d in output.derivation.staged_requires]
    # These serve dlopen, which no DT_NEEDED tells of.
    usual = [(p, directory) for p in ("", *direct) for directory in output.platform.library_dirs]
    usual = [t for t in usual if output.is_directory(t) and _is_loadable(output, t)]
    # Kept even if missing: a name may hold the loader's $LIB, or be another package's in a view.
    asked = [t for t in _translated(output, name, elf.search) if _is_loadable(output, t)]
    # As in the build, the package's own directories that it asked for come first.
    first = [target for target in asked if not target[0]]
    # Shallow origins first: read from a deeper one, their entries stay inside the package.
    origins = sorted({posixpath.dirname(name), *aliases}, key=lambda f: (f.count("/"), f))
    if not _has_room(elf) and not has_sandbox_prefix(os.fsencode(":".join(elf.search))):
        return
    path = output.editable(name)
    for rest in (needed + asked + usual, needed + asked):
        targets = [*first, ("", posixpath.dirname(name)), *rest]
        relatives = [
            route(origin, directory, package)
            for origin in origins
            for package, directory in targets
        ]
        entries = dict.fromkeys(f"$ORIGIN/{relative}".removesuffix("/.") for relative in relatives)
        if overwrite_search_path(path, ":".join(entries)):
            return
    raise output.error(
        "no-room",
        f"the RUNPATH of {name} has too little room for its relative form",
        "link it through the compiler on PATH, which reserves room",
    )


def _is_loadable(output: Output, directory: PackagePath) -> bool:
    drivers = (os.path.exists(f"{output.on_disk(directory)}/{name}") for name in DRIVER_LIBRARIES)
    return not matches(directory[1], _LINK_TIME_ONLY) and not any(drivers)


def _lost(output: Output, name: str, found: dict[str, PackagePath]) -> dict[str, PackagePath]:
    """Return the libraries of `found` that the RUNPATH of the file `name` does not lead to."""
    elf = _read(output, f"{output.directory}/{name}")
    searched = [output.on_disk(t) for t in _translated(output, name, elf.search if elf else ())]
    return {
        soname: target
        for soname, target in found.items()
        if not any(os.path.exists(f"{place}/{soname}") for place in searched)
    }


def _require_reachable(output: Output, name: str, found: dict[str, PackagePath]) -> None:
    """Raises StoreError if a copied file would load the host's library instead of ours."""
    for soname, (package, _) in _lost(output, name, found).items():
        if package:
            raise output.error(
                "unreachable-library",
                f"{name} needs {soname} of {package}, but has no RUNPATH that leads there, "
                "so it would load the host's",
                "link it with the compiler on PATH, or give it the RUNPATH $ORIGIN in the script; "
                "if the host's will do, list it under [seal] host-libraries",
            )


def _launch_if_needed(output: Output, name: str, found: dict[str, PackagePath]) -> None:
    """Put a launcher before a program that needs the closure's loader, or can't find a library."""
    path = f"{output.directory}/{name}"
    loader = output.platform.loader
    lost = [
        directory
        for _, directory in _lost(output, name, found).values()
        if not (loader and directory in output.platform.library_dirs)
    ]
    if lost or (loader and not output.imported):
        os.rename(path, f"{output.directory}/{sidecar(name)}")
        write_new(path, program_stub(output.platform, name, "", sorted(set(lost))), 0o755)
        # gdb looks for split debugging data under the name of the file that runs.
        if os.path.isfile(f"{path}.dwp"):
            add_link(output, f"{sidecar(name)}.dwp", ("", f"{name}.dwp"))


def _undeclared(
    output: Output, unmet: list[tuple[str, str]], visible: Sequence[StagedPackage]
) -> Exception:
    users: dict[str, str] = {}
    for name, soname in unmet:
        users.setdefault(soname, name)
    holders = sorted(
        {path.name for path in visible for name in path.tree if name.rpartition("/")[2] in users}
    )
    lines = "".join(f"\n  {name} needs {soname}" for soname, name in list(users.items())[:20])
    return output.error(
        "undeclared-library",
        f"neither the package nor its requires holds these libraries:{lines}",
        f"add {' or '.join(holders) or 'the package that has them'} to requires; "
        "if the host is to give them, list them under [seal] host-libraries",
    )
