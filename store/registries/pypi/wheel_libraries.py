"""Read which shared libraries a wheel has and which it loads, so that planning need not open it."""

import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterator

import msgspec

from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from store.base.elf import Elf, read_elf
from store.context import Context
from store.errors import StoreError
from store.fetch.downloads import downloads_for
from store.registries.interface import registry_named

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
    registry = registry_named("pypi")
    urls = registry.pin_addresses(context, pin)
    file = downloads_for(context).get(pin.sha256.lower(), urls, pin.file, registry.hint_if_gone())
    try:
        with zipfile.ZipFile(file) as wheel, context.store.scratch() as scratch:
            names, elves = wheel.namelist(), dict(_elves(wheel, f"{scratch}/elf", platform))
    except (zipfile.BadZipFile, EOFError) as error:
        hint = "exclude that version under [pypi-options] prefer"
        raise StoreError("bad-archive", f"{pin.file} cannot be read: {error}", hint) from None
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
