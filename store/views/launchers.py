"""Trampolines, which find the top of their tree, and the launch scripts of merged prefixes."""

import os
import posixpath
import shlex
from collections.abc import Sequence

from derivations.gpu_backends import GPU_BACKENDS, gpu_backend
from derivations.recipes.platforms import Platform
from store.base.disk import read_head
from store.base.shells import TOP
from store.base.templates import render
from store.objects.environment import closure_variables
from store.objects.launch.script import (
    LAUNCH_FILE,
    default_lines,
    launch_script,
    program_stub,
    sidecar,
)
from store.objects.manifest import Manifest

_SCRIPT_START = "#!/usr/bin/env -S /bin/sh -c '_s="


def program_trampoline(platform: Platform, path: str, library_dirs: Sequence[str] = ()) -> bytes:
    """Return what takes the place of the ELF program `path`, which also needs `library_dirs`."""
    return program_stub(platform, path.count("/"), sidecar(path), library_dirs)


def script_trampoline(path: str, command: str) -> bytes:
    """Return a first line for the script `path`, which so keeps its name and its line numbers.

    `command` is a comment to env, and script.sh reads it. So do Perl and Ruby, for their switches.
    """
    launch = f"${{_s%/*}}{'/..' * path.count('/')}/{LAUNCH_FILE}"
    code = f'$(command -p readlink -f "$0");. "{launch}"'
    return os.fsencode(f"{_SCRIPT_START}{code}' #{command}\n")


def has_trampoline(file: str) -> bool:
    return read_head(file, len(_SCRIPT_START)) == _SCRIPT_START.encode()


def interpreter_of(file: str) -> str:
    """The program of the closure that a script's trampoline starts; '' if it has none."""
    if not has_trampoline(file):
        return ""
    with open(file, "rb") as script:
        command = os.fsdecode(script.readline()).partition("' #")[2]
    return (command.partition(" @")[2] if command.startswith("-S ") else command).split()[0]


def plain_trampoline(path: str) -> bytes:
    """Return a script that hands its own name and its arguments to an export's launch script."""
    return render("views", "trampoline.sh", up="/.." * path.count("/"), path=shlex.quote(path))


def view_launch_script(closure: Sequence[Manifest]) -> bytes:
    lines = default_lines(closure_variables((manifest, TOP) for manifest in closure))
    platform = closure[-1].derivation.platform
    compilers = {posixpath.basename(c) for m in closure for c in m.derivation.toolchain.compilers}
    if platform.loader and compilers:
        names = "|".join(map(shlex.quote, sorted(compilers)))
        lines.append(os.fsdecode(render("views", "compilers.sh", names=names)).rstrip())
        lines += filter(None, (gpu_backend(name).launch_script.rstrip() for name in GPU_BACKENDS))
    return launch_script(platform, [TOP], lines, platform.loader)


def sandbox_launch_script(platform: Platform) -> bytes:
    """The sandbox has the platform's own libc, and its variables are set already."""
    return launch_script(platform, ["/usr", TOP])
