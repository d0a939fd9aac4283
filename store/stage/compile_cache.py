"""The compile cache: which directory a build gets, and how ccache is run so that a hit is right."""

import os
from collections.abc import Iterator

from blake3 import blake3

from derivations import canonical
from derivations.derivation import Step
from sandbox.spec import Bind
from store.base import disk
from store.base.local_cache import compile_directory
from store.base.templates import render
from store.context import Context
from store.objects.launch.script import LAUNCH_FILE, sidecar
from store.objects.launch.stub import is_stub
from store.objects.staged_package import StagedPackage
from store.stage.inputs import Inputs

MOUNT = "/store/ccache"
VARIABLES = {
    "CCACHE_DIR": MOUNT,
    # For a build that calls ccache itself, perhaps with a compiler that it has just made.
    "CCACHE_COMPILERCHECK": "content",
    # Direct mode rereads the headers of an earlier compile, and so misses one that is found now.
    "CCACHE_NODIRECT": "1",
    "CCACHE_PREFIX_CPP": "/store/job/cache-key.sh",
    # ccache refuses precompiled headers without the first two. cache-key.sh hashes what they skip.
    "CCACHE_SLOPPINESS": "time_macros,pch_defines,locale,include_file_mtime,include_file_ctime",
}
# GPU device libraries, and what a driver reads its flags from.
_COMPILER_DATA = (".bc", "/specs", ".cfg", ".profile")


def mounts(context: Context, step: Step, inputs: Inputs, job: str, cache: str) -> list[Bind]:
    """Return the mount of a build's compile cache, or nothing if the build sees no compiler.

    Writes the scripts that ccache calls below `job`, the directory of the sandbox.
    """
    key = toolchain_key(inputs)
    if not key:
        return []
    if cache:
        os.makedirs(directory := f"{cache}/{key}", exist_ok=True)
    else:
        directory = compile_directory(context.settings.cache, key)
    for name in ("cache-key.sh", "cache-miss.sh"):
        disk.write_new(f"{job}/job/{name}", render("stage", name), 0o555)
    return [Bind(directory, MOUNT, writable=True)]


def toolchain_key(inputs: Inputs) -> str:
    """Return the name of a build's compile cache, or '' if it sees no compiler.

    It hashes the bytes of the compilers' programs and libraries, and nothing that sealing adds.
    """
    compilers = [path for path in inputs.visible if path.toolchain.compilers]
    if not compilers:
        return ""
    names = {name for path in inputs.with_requirements(compilers) for name in _binaries(path)}
    # Another package can replace one of them in the merged prefix, such as the assembler.
    entries = (path.tree[name] for path in inputs.visible for name in names & path.tree.keys())
    digests = {entry.value for entry in entries if entry.kind != "link"}
    digests.update(digest for path in compilers for digest in _script_digests(path))
    return canonical.digest("toolchain", sorted(digests))


def _binaries(path: StagedPackage) -> Iterator[str]:
    for name, entry in path.tree.items():
        if entry.kind in ("file", "exec") and (
            name.endswith(_COMPILER_DATA)
            or (
                (entry.kind == "exec" or ".so" in name)
                and disk.read_head(file := f"{path.location}/{name}", 4) == b"\x7fELF"
                and not is_stub(file)
            )
        ):
            yield name


def _script_digests(path: StagedPackage) -> Iterator[str]:
    """A compiler that is a script counts by its text, with the data of its package."""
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
