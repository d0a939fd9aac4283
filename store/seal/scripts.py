"""Point interpreter lines at the closure's own interpreters, by relative paths."""

import os
import posixpath
import re

from store.base.disk import read_bytes, read_head, write_new
from store.seal.output import Output, has_sandbox_prefix
from store.views.launchers import python_trampoline, script_trampoline, sidecar

_SHELLS = ("sh", "bash", "dash")
_CODING = re.compile(rb"[ \t\f]*#.*?(coding[:=][ \t]*[-\w.]+)")


def fix_interpreter_lines(output: Output) -> None:
    for name in output.files():
        line = read_head(f"{output.folder}/{name}", 2048).partition(b"\n")[0]
        if line.startswith(b"#!") and line[2:].split() and b"\0" not in line:
            _fix(output, name, line)


def _fix(output: Output, name: str, line: bytes) -> None:
    path = f"{output.folder}/{name}"
    program, *words = os.fsdecode(line[2:]).strip().split(None, 1)
    if posixpath.basename(program) == "env" and words:
        program, *words = words[0].removeprefix("-S").split() or ["env"]
    base = posixpath.basename(program)
    target = output.locate(program if program.startswith("/") else f"/usr/bin/{program}")
    if base in _SHELLS or not os.stat(path).st_mode & 0o100:
        target = None
    if target and (has_sandbox_prefix(line) or name.startswith(("bin/", "sbin/", "libexec/"))):
        body = read_bytes(path).partition(b"\n")[2]
        if re.fullmatch(r"python[\d.]*", base):
            head = python_trampoline(name, target[1], words)
            # Python reads the encoding from the second line, which is now ours.
            if coding := _CODING.match(body):
                head = b"%s # %s\n" % (head.rstrip(), coding[1])
            output.rewrite(name, head + body)
        else:
            write_new(f"{output.folder}/{sidecar(name)}", _from_path(base, words) + body, 0o644)
            output.rewrite(name, script_trampoline(name, target[1], words))
    elif has_sandbox_prefix(line) or (base in _SHELLS and program.startswith("/usr/bin/")):
        output.rewrite(name, _from_path(base, words) + read_bytes(path).partition(b"\n")[2])


def _from_path(program: str, words: list[str]) -> bytes:
    """A first line for an interpreter that the host is to give."""
    if program in ("sh", "dash"):
        start = ["#!/bin/sh"]
    else:
        start = ["#!/usr/bin/env", *(["-S"] if words else []), program]
    return os.fsencode(" ".join([*start, *words]) + "\n")
