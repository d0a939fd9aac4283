"""A digest of the compilers that a build sees, which is part of its compile cache's name."""

import os
from collections.abc import Iterator

from blake3 import blake3

from derivations import canonical
from store.base import disk
from store.objects.dependency_seen_by_build import StagedPackage, once_for_each_package
from store.objects.launch.elf_stub import is_stub
from store.objects.launch.launcher_script import sidecar
from store.objects.manifest import LAUNCH_FILE
from store.stage.build_inputs import Inputs
from store.stage.separate_tool_libraries import moved_tools, shadowed_libraries

# GPU device libraries, what a driver reads its flags from, and the sanitizers' own lists.
_COMPILER_DATA = (".bc", "specs", ".cfg", ".profile", "_ignorelist.txt", "_abilist.txt")


def toolchain_key(inputs: Inputs) -> str:
    """Return a digest of the compilers among a build's `inputs`, or '' if there is none.

    It hashes the bytes of the compilers' programs and libraries, and none of our launchers.
    """
    compilers = [path for path in inputs.visible if path.toolchain.compilers]
    if not compilers:
        return ""
    names = {name for path in inputs.with_requirements(compilers) for name in _binaries(path)}
    shadowed = shadowed_libraries(inputs)
    moved = moved_tools(inputs, shadowed)
    # Compilers that run from the tools' own prefix keep their libraries, whatever /usr has.
    unseen = shadowed if moved.issuperset(compilers) else {}
    # Another package can replace one of them in the merged prefix, such as the assembler.
    entries = (
        path.tree[name]
        for path in inputs.visible
        for name in names & path.tree.keys()
        if path in moved or name not in unseen
    )
    digests = {entry.value for entry in entries if entry.kind != "link"}
    digests.update(digest for path in compilers for digest in _script_digests(path))
    return canonical.digest("toolchain", sorted(digests))


@once_for_each_package
def _binaries(path: StagedPackage) -> list[str]:
    def is_machine_code(name: str) -> bool:
        file = f"{path.location}/{name}"
        return disk.read_head(file, 4) == b"\x7fELF" and not is_stub(file)

    return [
        name
        for name, entry in path.tree.items()
        if entry.is_file
        if name.endswith(_COMPILER_DATA)
        or ((entry.kind == "exec" or ".so" in name) and is_machine_code(name))
    ]


def _script_digests(path: StagedPackage) -> Iterator[str]:
    """Yield digests for each compiler that is a script: of its text and its package's data."""
    for name in path.toolchain.compilers:
        name = sidecar(name) if sidecar(name) in path.tree else name
        file = f"{path.location}/{name}"
        if name in path.tree and os.path.isfile(file) and disk.read_head(file, 2) == b"#!":
            if path.tree[name].kind != "link":
                file = path.files.original(name)
            lines = disk.read_bytes(file).splitlines()[1:]
            own = [line for line in lines if LAUNCH_FILE.encode() not in line]
            yield blake3(b"\n".join(own)).hexdigest()
            yield from (
                entry.value
                for other, entry in path.tree.items()
                if entry.kind == "file" and other != name
            )
