"""Read which shared libraries a wheel has and which it loads, so that planning need not open it."""

import contextlib
import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterator

import msgspec
from packaging.requirements import Requirement

from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.python_names_and_markers import applies, project_name
from store.base.elf import Elf, read_elf
from store.context import Context
from store.errors import StoreError
from store.fetch.downloads import downloads_for
from store.registries.interface import registry_named
from store.registries.pypi.sdist_metadata import stated_in, wheel_metadata

# The C and C++ runtimes and the rest of what every Python has below it.
_WITH_PYTHON = re.compile(
    r"(ld-linux.*|lib(c|m|mvec|dl|pthread|rt|util|resolv|anl|stdc\+\+|gcc_s|gomp|z|python3.*))"
    r"\.so[.\d]*"
)
_LIBRARY = re.compile(r"(?!.*\.(cpython-|abi3\.)).*\.so(\.[\w.]+)?")


def with_libraries(context: Context, pin: Pin, platform: Platform) -> Pin:
    """Return `pin` with `loads`, `offers` and `reaches_out`. A compiled wheel is downloaded."""
    if not pin.file.endswith(".whl") or pin.file.endswith("-any.whl"):
        return pin
    with _opened(context, pin) as (wheel, copy):
        names, elves = wheel.namelist(), dict(_elves(wheel, copy, platform))
    own = set(map(posixpath.basename, names))
    needed = {library for elf in elves.values() for library in elf.needed} - own
    searched = {
        posixpath.normpath(f"{posixpath.dirname(name) or '.'}/{found[1]}")
        for name, elf in elves.items()
        for entry in elf.search
        if (found := re.fullmatch(r"\$\{?ORIGIN\}?(.*)", entry))
    }
    outside = (d for d in searched if not any(n.startswith(f"{d}/") for n in names))
    return msgspec.structs.replace(
        pin,
        loads=tuple(sorted(n for n in needed if "/" not in n and not _WITH_PYTHON.fullmatch(n))),
        offers=tuple(sorted(filter(_LIBRARY.fullmatch, map(posixpath.basename, elves)))),
        reaches_out=any(outside),
    )


def elf_files(context: Context, pin: Pin, platform: Platform) -> Iterator[str]:
    """Yield a copy of each program and shared library of a wheel. The next one overwrites it."""
    with _opened(context, pin) as (wheel, copy):
        yield from (copy for _ in _elves(wheel, copy, platform))


def bounds_on(context: Context, pin: Pin, platform: Platform, package: str) -> str:
    """Return the versions of `package` that a wheel asks for, without the project's corrections."""
    stated = map(Requirement, stated_in(wheel_metadata(_downloaded(context, pin))).requires)
    own = (r for r in stated if project_name(r.name) == package and applies(r, platform))
    return ",".join(str(requirement.specifier) for requirement in own)


def _downloaded(context: Context, pin: Pin) -> str:
    registry = registry_named("pypi")
    urls = registry.pin_addresses(context, pin)
    return downloads_for(context).get(pin.sha256.lower(), urls, pin.file, registry.hint_if_gone())


@contextlib.contextmanager
def _opened(context: Context, pin: Pin) -> Iterator[tuple[zipfile.ZipFile, str]]:
    """Yield the wheel, and a path to which one of its files can be copied."""
    file = _downloaded(context, pin)
    try:
        with zipfile.ZipFile(file) as wheel, context.store.scratch() as scratch:
            yield wheel, f"{scratch}/elf"
    except (zipfile.BadZipFile, EOFError) as error:
        hint = "exclude that version with the key prefer"
        raise StoreError("bad-archive", f"{pin.file} cannot be read: {error}", hint) from None


def _elves(wheel: zipfile.ZipFile, scratch: str, platform: Platform) -> Iterator[tuple[str, Elf]]:
    for name in wheel.namelist():
        if name.endswith(("/", ".py", ".pyi", ".h")):
            continue
        with wheel.open(name) as member:
            if (head := member.read(4)) != b"\x7fELF":
                continue
            with open(scratch, "wb") as copy:
                copy.write(head)
                shutil.copyfileobj(member, copy, 1 << 20)
        if elf := read_elf(scratch, platform.cpu.elf_machine):
            yield name, elf
