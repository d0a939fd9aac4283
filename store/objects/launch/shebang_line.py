"""The `#!` line that we give a built script, so that it finds its interpreter at any location."""

import os
import re

from store.base.disk import read_bytes, read_head
from store.objects.manifest import LAUNCH_FILE

_SCRIPT_START = "#!/usr/bin/env -S /bin/sh -c '_s="
# The lines that pip writes in place of a long `#!` line. The groups are the prefix and its Python.
PIP_WRAPPER = re.compile(
    rb"""#!/bin/sh\n'''exec' "?(.*)/(bin/python[\d.]*)"? "\$0" "\$@"\n' '''\n"""
)


def script_trampoline(path: str, command: str) -> bytes:
    """Return a `#!` line that starts the script `path` with `command`, wherever it is moved.

    The script keeps its name and line numbers. `command` is a comment to env, and the launcher
    reads it. So do Perl and Ruby, for their switches.
    """
    launch = f"${{_s%/*}}{'/..' * path.count('/')}/{LAUNCH_FILE}"
    code = f'$(command -p realpath "$0");. "{launch}"'
    if path.count("/") == 1:
        # This saves a process, but would make a deeper script's line too long for old kernels.
        code = f'$0;[ -h "$0" -o -f "${{0%/*}}" ]&&_s={code}'
    return os.fsencode(f"{_SCRIPT_START}{code}' #{command}\n")


def with_trampoline(path: str, file: str) -> bytes:
    """Return the script `file`, whose interpreter is the host's, with our line for `path`.

    The result is empty for any other file, and for a script with data that the line would move.
    """
    if read_head(file, 2) != b"#!" or b"\0" in (text := read_bytes(file)):
        return b""
    line, _, body = text[2:].partition(b"\n")
    command = " ".join(os.fsdecode(line).strip().split(None, 1))
    return script_trampoline(path, command) + body if command.startswith("/") else b""


def has_trampoline(file: str) -> bool:
    return read_head(file, len(_SCRIPT_START)) == _SCRIPT_START.encode()


def interpreter_of(file: str) -> str:
    """Return the interpreter in the `#!` line that we gave the script `file`, or '' if none."""
    if not has_trampoline(file):
        return ""
    with open(file, "rb") as script:
        command = os.fsdecode(script.readline()).partition("' #")[2]
    return (command.partition(" @")[2] if command.startswith("-S ") else command).split()[0]
