"""Small launchers that start a program with its own libraries and variables, wherever it lies."""

import os
import posixpath
import shlex
from collections.abc import Iterable, Sequence

from derivations.gpu_backends import GPU_BACKENDS, gpu_backend
from derivations.recipes.platforms import Platform
from store.base.shell_syntax import TOP
from store.base.templates import render
from store.objects.launch.launcher_script import launch_script, variable_lines
from store.objects.manifest import GENERATED, Manifest
from store.objects.merge_environment_variables import closure_variables

# It says what each stub in `bin` would start, so that a launcher can start that at once.
PROGRAMS_FILE = f"{GENERATED}/programs"


def view_launch_script(closure: Sequence[Manifest]) -> bytes:
    record = variable_lines(closure_variables((manifest, TOP) for manifest in closure))
    platform = closure[-1].derivation.platform
    return launch_script(platform, [TOP], record + program_lines(closure), platform.loader)


def program_lines(closure: Sequence[Manifest]) -> list[str]:
    """Return the sh lines with which a launcher finds a program in `closure`'s merged prefix."""
    lines = [f'[ -n "${{store_stub-}}" ] || . "$store_top/{PROGRAMS_FILE}"']
    if closure[-1].derivation.platform.loader and (compilers := compiler_names(closure)):
        names = "|".join(map(shlex.quote, compilers))
        lines.append(os.fsdecode(render("views", "compiler-search-paths.sh", names=names)).rstrip())
        lines += filter(None, (gpu_backend(name).launch_script.rstrip() for name in GPU_BACKENDS))
    return lines


def compiler_names(closure: Iterable[Manifest]) -> list[str]:
    paths = (path for manifest in closure for path in manifest.derivation.toolchain.compilers)
    return sorted(set(map(posixpath.basename, paths)))


def sandbox_launch_script(platform: Platform) -> bytes:
    """Return the script that launchers use to start programs inside a build's sandbox."""
    return launch_script(platform, ["/usr", TOP])
