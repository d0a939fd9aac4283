"""Give Python files bytecode that is the same on every build and valid at any path and time.

It is of the kind that Python does not check against the source. Otherwise a Python run by root,
whom no mode stops, would write new bytecode into the store.
"""

import os
import posixpath
import re
from collections.abc import Callable, Sequence

from store.base.disk import EPOCH
from store.seal.output import Output

_CACHED = re.compile(r"(.*/)?__pycache__/([^/]+)\.([a-z]+-\d+)(\.opt-\d)?\.pyc")
# PEP 552: the flags that mean "hash-based, unchecked", and a hash that is then never read.
_UNCHECKED = b"\x01\0\0\0" + bytes(8)
Compiler = Callable[[Sequence[str]], None]


def normalise_bytecode(output: Output, compile_files: Compiler | None) -> None:
    """Make the output's .pyc files reproducible, and compile those that are missing.

    `compile_files` is None if the build sees no Python.
    """
    files = output.files()
    present = set(files)
    wanted = {name for name in files if name.endswith(".py") and name.startswith("lib/python")}
    tag = f"cpython-{output.platform.python.replace('.', '')}"
    for name in files:
        cached = _CACHED.fullmatch(name) if name.endswith(".pyc") else None
        if not cached or (source := f"{cached[1] or ''}{cached[2]}.py") not in present:
            continue
        if _is_edited(output, source) or (compile_files and not output.imported):
            os.unlink(f"{output.folder}/{name}")
            wanted.add(source)
            continue
        with open(f"{output.folder}/{name}", "r+b", buffering=0) as file:
            os.pwrite(file.fileno(), _UNCHECKED, 4)
        if cached[3] == tag and not cached[4]:
            wanted.discard(source)
    folders = {f"{output.folder}/{posixpath.dirname(name)}/__pycache__" for name in wanted}
    if compile_files and wanted and not any(map(os.path.islink, folders)):
        compile_files(sorted(wanted))


def _is_edited(output: Output, name: str) -> bool:
    """Whether the recipe's script has changed an imported file, as its time shows."""
    return output.imported and os.lstat(f"{output.folder}/{name}").st_mtime != EPOCH
