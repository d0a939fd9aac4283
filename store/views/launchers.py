"""Trampolines, which find the top of their tree, and the launch scripts of merged prefixes."""

import os
import posixpath
import shlex
from collections.abc import Sequence

from derivations.gpu_backends import GPU_BACKENDS, gpu_backend
from derivations.recipes.platforms import Platform
from store.base.shell_syntax import TOP
from store.base.templates import render
from store.objects.environment import closure_variables
from store.objects.launch.script import (
    launch_script,
    program_stub,
    sidecar,
    variable_lines,
)
from store.objects.manifest import Manifest


def program_trampoline(platform: Platform, path: str, library_dirs: Sequence[str] = ()) -> bytes:
    """Return what takes the place of the ELF program `path`, which also needs `library_dirs`."""
    return program_stub(platform, path.count("/"), sidecar(path), library_dirs)


def plain_trampoline(path: str) -> bytes:
    """Return a script that hands its own name and its arguments to an export's launch script."""
    return render("views", "trampoline.sh", up="/.." * path.count("/"), path=shlex.quote(path))


def view_launch_script(closure: Sequence[Manifest]) -> bytes:
    lines = variable_lines(closure_variables((manifest, TOP) for manifest in closure))
    platform = closure[-1].derivation.platform
    compilers = {posixpath.basename(c) for m in closure for c in m.derivation.toolchain.compilers}
    if platform.loader and compilers:
        names = "|".join(map(shlex.quote, sorted(compilers)))
        lines.append(os.fsdecode(render("views", "compilers.sh", names=names)).rstrip())
        lines += filter(None, (gpu_backend(name).launch_script.rstrip() for name in GPU_BACKENDS))
    return launch_script(platform, [TOP], lines, platform.loader)


def sandbox_launch_script(platform: Platform) -> bytes:
    """Return the launch script for builds. It needs no loader and sets no variables."""
    return launch_script(platform, ["/usr", TOP])
