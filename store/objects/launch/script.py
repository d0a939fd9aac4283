"""The launch script, which a sealed trampoline reads from the top of whatever tree it lies in.

It is generated for each tree, so one trampoline works in a store path, a view and the sandbox.
"""

import os
import posixpath
import shlex
from collections.abc import Sequence

from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Environment, variable_name
from store.base.shell_syntax import TOP, sh_lines, sh_lines_if_absent, sh_word
from store.base.templates import render
from store.objects.environment import closure_variables
from store.objects.launch.stub import stub
from store.objects.manifest import GENERATED, LAUNCH_FILE, Manifest


def sidecar(path: str) -> str:
    """Return where a program goes when a stub takes its name: the same directory, for `$ORIGIN`."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, f".{name}-real")


def program_stub(
    platform: Platform, depth: int, program: str, library_dirs: Sequence[str] = ()
) -> bytes:
    """Return a stub for `depth` directories below a tree's top, which starts the ELF `program`."""
    return stub(
        f"store_top=${{0%/*}}{'/..' * depth} store_program={shlex.quote(program)} store_name=$1 "
        f"store_libraries={shlex.quote(' '.join(library_dirs))} store_stub=$0; "
        f'shift; . "$store_top/{LAUNCH_FILE}"',
        platform.processor,
    )


def package_launch_script(manifest: Manifest, references: Sequence[Manifest]) -> bytes:
    """Return the script of a store path, whose closure lies behind `.store/deps`."""
    closure = [(m, f"{TOP}/{GENERATED}/deps/{m.derivation.name}") for m in references]
    closure.append((manifest, TOP))
    platform, variables = manifest.derivation.platform, closure_variables(closure)
    # A view or a check that holds this path has set them for a merged prefix, which has more.
    loaded = f"${{STORE_CHECKED:-${{{variable_name(manifest.derivation.name)}_ROOT-}}}}"
    lines = [f'store_loaded=; [ ! "{loaded}" -ef "$store_top" ] || store_loaded=1']
    lines += variable_lines(variables)
    return launch_script(platform, [top for _, top in reversed(closure)], lines, platform.loader)


def launch_script(
    platform: Platform, prefixes: Sequence[str], lines: Sequence[str] = (), loader: str = ""
) -> bytes:
    """Return a script that runs `lines`, then seeks a program and its libraries in `prefixes`."""
    return render(
        "objects",
        "launch.sh",
        functions=os.fsdecode(render("objects", "exec.sh") + render("objects", "variables.sh")),
        script=os.fsdecode(render("objects", "script.sh")),
        environment="\n".join(lines),
        prefixes=" ".join(map(sh_word, prefixes)),
        library_dirs=shlex.join(platform.library_dirs),
        loader=shlex.quote(loader),
        host_loader=platform.cpu.loader,
    )


def variable_lines(variables: Environment) -> list[str]:
    """Return sh code that sets `variables`, and adds to a search path only what it lacks."""
    lines = []
    for name, value in variables.items():
        if isinstance(value, str):
            keep = f'[ "${{store_loaded-}}${{{name}+set}}" = 1set ] || '
            lines += [keep + line for line in sh_lines({name: value})]
        else:
            lines += sh_lines_if_absent({name: value})
    return lines
