"""The stubs and launchers of merged prefixes."""

import os
import posixpath
import shlex
from collections.abc import Iterable, Sequence

from derivations.gpu_backends import GPU_BACKENDS, gpu_backend
from derivations.recipes.platforms import Platform
from store.base.shell_syntax import TOP
from store.base.templates import render
from store.objects.environment import closure_variables
from store.objects.launch.script import launch_script, program_stub, sidecar, variable_lines
from store.objects.manifest import GENERATED, Manifest

# It says what each stub in `bin` would start, so that a launcher can start that at once.
PROGRAMS_FILE = f"{GENERATED}/programs"


def program_trampoline(platform: Platform, path: str, library_dirs: Sequence[str] = ()) -> bytes:
    """Return what takes the place of the ELF program `path`, which also needs `library_dirs`."""
    return program_stub(platform, path.count("/"), sidecar(path), library_dirs)


def view_launch_script(closure: Sequence[Manifest]) -> bytes:
    record = variable_lines(closure_variables((manifest, TOP) for manifest in closure))
    platform = closure[-1].derivation.platform
    return launch_script(platform, [TOP], record + program_lines(closure), platform.loader)


def program_lines(closure: Sequence[Manifest]) -> list[str]:
    """Return the lines of a record that look a program up in the merged prefix of `closure`."""
    lines = [f'[ -n "${{store_stub-}}" ] || . "$store_top/{PROGRAMS_FILE}"']
    if closure[-1].derivation.platform.loader and (compilers := compiler_names(closure)):
        names = "|".join(map(shlex.quote, compilers))
        lines.append(os.fsdecode(render("views", "compilers.sh", names=names)).rstrip())
        lines += filter(None, (gpu_backend(name).launch_script.rstrip() for name in GPU_BACKENDS))
    return lines


def compiler_names(closure: Iterable[Manifest]) -> list[str]:
    paths = (path for manifest in closure for path in manifest.derivation.toolchain.compilers)
    return sorted(set(map(posixpath.basename, paths)))


def sandbox_launch_script(platform: Platform) -> bytes:
    """Return the launch script for builds. It needs no loader and sets no variables."""
    return launch_script(platform, ["/usr", TOP])
