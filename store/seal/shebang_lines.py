"""Point the `#!` lines of built scripts at their dependencies' interpreters, wherever those lie."""

import os
import posixpath
import re
from typing import NamedTuple

from store.base.disk import read_bytes, read_head
from store.objects.launch.shebang_line import PIP_WRAPPER, script_trampoline
from store.seal.output_being_sealed import Output, has_sandbox_prefix

_SHELLS = ("sh", "bash", "dash")
_PROGRAMS = ("bin/", "sbin/", "libexec/")
_WORD = r"""(?:[^\s'"]|'[^']*'|"[^"]*")+"""
# What env takes before a program's name: options, then variables.
_ENV = re.compile(
    rf"(?:-(?P<flags>[iv]*)S\s*|--split-string=)?"
    rf"(?P<before>(?:(?:(?:-[iv]*[uC]|--unset|--chdir)\s+|(?=-|[^\s=]+=)){_WORD}\s+)*)"
    rf"(?P<program>{_WORD})\s*(?P<after>.*)"
)


class _Line(NamedTuple):
    """A parsed `#!` line: env's own options, the program, and the text after the program.

    That text is one argument, unless env is to `split` it.
    """

    program: str
    after: str
    before: str = ""
    split: bool = False


def fix_interpreter_lines(output: Output) -> None:
    """Make the `#!` line relocatable in each built program, and wherever it names the sandbox."""
    top = os.path.realpath(output.directory)
    linked = {os.path.realpath(f"{top}/{n}") for n in output.links() if n.startswith(_PROGRAMS)}
    for name in output.programs:
        line = read_head(f"{output.directory}/{name}", 2048).partition(b"\n")[0]
        if line.startswith(b"#!") and line[2:].split() and b"\0" not in line:
            _fix(output, name, name.startswith(_PROGRAMS) or f"{top}/{name}" in linked)


def _fix(output: Output, name: str, is_program: bool) -> None:
    text = read_bytes(path := f"{output.directory}/{name}")
    wrapper = PIP_WRAPPER.match(text)
    if wrapper and output.locate(os.fsdecode(b"/".join(wrapper.groups()))):
        text = b"#!%s/%s\n" % wrapper.groups() + text[wrapper.end() :]
    first, _, body = text.partition(b"\n")
    line = _parse(os.fsdecode(first[2:]).strip())
    base, target = posixpath.basename(line.program), None
    if base not in _SHELLS and os.stat(path).st_mode & 0o100:
        target = output.locate(posixpath.join("/usr/bin", line.program))
    if target and (is_program or has_sandbox_prefix(first)):
        command = f"-S {line.before}@{target[1]}" if line.split else target[1]
        output.rewrite(name, script_trampoline(name, f"{command} {line.after}".rstrip()) + body)
    elif base in _SHELLS and line.program == f"/usr/bin/{base}" and not line.split:
        # The line keeps its length, as the script may read its own data at a byte offset.
        start = f"#!/bin/{'bash' if base == 'bash' else 'sh'} {line.after}".rstrip()
        output.rewrite(name, os.fsencode(start).ljust(len(first)) + b"\n" + body)
    elif has_sandbox_prefix(first) or (base in _SHELLS and line.program.startswith("/usr/bin/")):
        output.rewrite(name, _from_path(base, line) + body)


def _parse(text: str) -> _Line:
    """Read what follows `#!` as the kernel and env do."""
    program, after = [*text.split(None, 1), ""][:2]
    if posixpath.basename(program) != "env" or not (found := _ENV.fullmatch(after)):
        return _Line(program, after)
    before = (f"-{found['flags']} " if found["flags"] else "") + found["before"]
    split = bool(before or re.search(r"""[\s'"\\$#]""", found["after"]))
    return _Line(found["program"].strip("'\""), found["after"], re.sub(r"\s$", " ", before), split)


def _from_path(program: str, line: _Line) -> bytes:
    """Return a `#!` line that finds the interpreter `program` on the user's machine."""
    if program in ("sh", "dash") and not line.split:
        start = "/bin/sh"
    else:
        split = "-S " if line.before or line.after else ""
        start = f"/usr/bin/env {split}{line.before}{program}"
    return os.fsencode(f"#!{start} {line.after}".rstrip() + "\n")
