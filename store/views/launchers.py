"""Trampolines, which find the top of their tree, and the launch scripts of merged prefixes."""

import os
import posixpath
import shlex
from collections.abc import Sequence

from derivations.platforms import Platform
from store.base.shells import TOP, sh_lines_if_absent, sh_word
from store.base.templates import render
from store.objects.environment import closure_variables
from store.objects.launch import launch_script
from store.objects.manifest import Manifest


def sidecar(path: str) -> str:
    """Where a file goes when a trampoline takes its name: the same folder, to keep `$ORIGIN`."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, f".{name}-real")


def program_trampoline(path: str, library_dirs: Sequence[str] = ()) -> bytes:
    """Takes the place of the ELF program `path`, which also needs `library_dirs`."""
    return b"#!/bin/sh\n" + _hand_over(path, sidecar(path), '"$0"', "", library_dirs)


def script_trampoline(path: str, interpreter: str, words: Sequence[str]) -> bytes:
    """Takes the place of the script `path`. `interpreter` is relative to its package."""
    arguments = f"{shlex.join(words)} {sh_word(TOP)}/{shlex.quote(sidecar(path))}"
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


def view_launch_script(closure: Sequence[Manifest]) -> bytes:
    lines = sh_lines_if_absent(closure_variables((manifest, TOP) for manifest in closure))
    platform = closure[-1].derivation.platform
    compilers = {posixpath.basename(c) for m in closure for c in m.derivation.toolchain.compilers}
    if platform.loader and compilers:
        names = "|".join(map(shlex.quote, sorted(compilers)))
        lines.append(os.fsdecode(render("views", "compilers.sh", names=names)).rstrip())
    return launch_script(platform, [TOP], lines, platform.loader)


def sandbox_launch_script(platform: Platform) -> bytes:
    """The sandbox has the platform's own libc, and its variables are set already."""
    return launch_script(platform, ["/usr", TOP])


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
