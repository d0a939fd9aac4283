"""Trampolines, which find the top of their tree, and the launch script that they hand over to.

A trampoline is sealed into a package. The launch script is generated for each place, so one
trampoline works in a store path, in a view and in the sandbox.
"""

import os
import posixpath
import shlex
from collections.abc import Sequence

from derivations.platforms import Platform
from store.base.templates import render
from store.objects.manifest import GENERATED, Manifest
from store.views.environment import shell_lines

LAUNCH_FILE = f"{GENERATED}/launch"
_TOP = '"$store_top"'


def sidecar(path: str) -> str:
    """Where a file goes when a trampoline takes its name: the same folder, to keep `$ORIGIN`."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, f".{name}-real")


def program_trampoline(path: str, library_dirs: Sequence[str] = ()) -> bytes:
    """Takes the place of the ELF program `path`, which also needs `library_dirs`."""
    return b"#!/bin/sh\n" + _hand_over(path, sidecar(path), '"$0"', "", library_dirs)


def script_trampoline(path: str, interpreter: str, words: Sequence[str]) -> bytes:
    """Takes the place of the script `path`. `interpreter` is relative to its package."""
    arguments = f"{shlex.join(words)} {_TOP}/{shlex.quote(sidecar(path))}"
    return b"#!/bin/sh\n" + _hand_over(path, interpreter, "", arguments)


def python_trampoline(path: str, interpreter: str, words: Sequence[str]) -> bytes:
    """Two first lines for a Python script, which so stays one that can be imported.

    To Python a form feed and `#` begin a comment. To sh they name a command that isn't there.
    """
    line = _hand_over(path, interpreter, "", f'{shlex.join(words)} "$0"')
    return b"#!/bin/sh\n\f# 2>/dev/null; " + line


def plain_trampoline(path: str) -> bytes:
    """Hands its own name and its arguments to the launch script, and nothing more."""
    return b"#!/bin/sh\n" + _hand_over(path, path, "", "")


def package_launch_script(manifest: Manifest, references: Sequence[Manifest]) -> bytes:
    """For a store path, whose closure lies behind `.store/deps`."""
    prefixes = [f"{_TOP}/{GENERATED}/deps/{m.derivation.name}" for m in references] + [_TOP]
    lines = []
    for member, prefix in zip([*references, manifest], prefixes, strict=True):
        lines += _variables(member, prefix)
    platform = manifest.derivation.platform
    return _launch_script(platform, prefixes[::-1], lines, platform.loader, platform.python_dirs)


def view_launch_script(closure: Sequence[Manifest]) -> bytes:
    lines = [line for manifest in closure for line in _variables(manifest, _TOP)]
    platform = closure[-1].derivation.platform
    compilers = {posixpath.basename(c) for m in closure for c in m.derivation.toolchain.compilers}
    if platform.loader and compilers:
        names = "|".join(map(shlex.quote, sorted(compilers)))
        lines.append(os.fsdecode(render("views", "compilers.sh", names=names)).rstrip())
    return _launch_script(platform, [_TOP], lines, platform.loader, ())


def sandbox_launch_script(platform: Platform) -> bytes:
    """The sandbox has the platform's own libc, and its variables are set already."""
    return _launch_script(platform, ["/usr", _TOP], [], "", ())


def _variables(manifest: Manifest, prefix: str) -> list[str]:
    wanted = manifest.derivation.run_environments
    return [line for variables in wanted for line in shell_lines(variables, prefix)]


def _hand_over(
    path: str, program: str, name: str, arguments: str, library_dirs: Sequence[str] = ()
) -> bytes:
    text = render(
        "views",
        "trampoline.sh",
        up="/.." * path.count("/"),
        path=shlex.quote(path),
        program=shlex.quote(program),
        name=name,
        libraries=shlex.quote(" ".join(library_dirs)),
        arguments=arguments,
    )
    return b" ".join(line.strip() for line in text.splitlines()) + b"\n"


def _launch_script(
    platform: Platform,
    prefixes: Sequence[str],
    lines: Sequence[str],
    loader: str,
    python_dirs: Sequence[str],
) -> bytes:
    return render(
        "views",
        "launch.sh",
        environment="\n".join(lines),
        prefixes=" ".join(prefixes),
        library_dirs=shlex.join(platform.library_dirs),
        python_dirs=shlex.join(python_dirs),
        loader=shlex.quote(loader),
    )
