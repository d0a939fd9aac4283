"""Give Python files bytecode that is the same on every build and valid at any path and time.

Python checks it against a hash of the source, so an edit of a copy takes effect. The bytecode must
never be stale, as a Python run by root, whom no mode stops, would then write into the store. A
source that holds an absolute prefix differs wherever it is placed, so no hash fits it. Its bytecode
is not checked, and does nothing but compile and run the source.
"""

import os
import posixpath
import re
import struct
from collections.abc import Callable, Sequence

from store.base.disk import EPOCH, read_bytes
from store.objects.embedded_prefixes import find_sites
from store.seal.output import Output

_CACHED = re.compile(r"(.*/)?__pycache__/([^/]+)\.[a-z]+-\d+(\.opt-\d)?\.pyc")
# PEP 552: after the magic number come the flags, and with flags 0 the source's time and size.
_BY_TIME_AND_SIZE = struct.Struct("<4xII")
# It gets each source's name, after an "S" if the source has a site and else after a "-".
Compiler = Callable[[Sequence[str]], None]


def normalise_bytecode(output: Output, compile_files: Compiler | None) -> None:
    """Make the output's .pyc files reproducible, and compile those that are missing.

    `compile_files` is None if the build sees no Python. Only a Python can compute its own hashes,
    so the bytecode of any other than the build's is checked by the source's time and size.
    """
    files = output.files()
    sources = {name for name in files if name.endswith(".py")} | _linked_sources(output)
    wanted = {name for name in sources if name.startswith("lib/python")}
    cached = {}
    for name in files:
        found = _CACHED.fullmatch(name) if name.endswith(".pyc") else None
        if found and (source := f"{found[1] or ''}{found[2]}.py") in sources:
            cached[name] = source
    wanted.update(cached.values())
    with_sites = {name for name in wanted if _has_sites(output, name)}
    for name, source in cached.items():
        status = os.stat(f"{output.directory}/{source}")
        # The time of an imported file shows whether the recipe's script has changed it.
        is_doubtful = status.st_mtime != EPOCH if output.imported else bool(compile_files)
        if is_doubtful or source in with_sites:
            os.unlink(f"{output.directory}/{name}")
        else:
            with open(f"{output.directory}/{name}", "r+b", buffering=0) as file:
                os.pwrite(file.fileno(), _BY_TIME_AND_SIZE.pack(EPOCH, status.st_size), 4)
    caches = {f"{output.directory}/{posixpath.dirname(name)}/__pycache__" for name in wanted}
    if compile_files and wanted and not any(map(os.path.islink, caches)):
        compile_files([("S" if name in with_sites else "-") + name for name in sorted(wanted)])


def _linked_sources(output: Output) -> set[str]:
    """Return the .py links to the output's own files. Python keeps bytecode by a link's name."""
    top = os.path.realpath(output.directory)
    links = {n: os.path.realpath(f"{top}/{n}") for n in output.links() if n.endswith(".py")}
    return {n for n, file in links.items() if file.startswith(f"{top}/") and os.path.isfile(file)}


def _has_sites(output: Output, name: str) -> bool:
    imported_as = output.derivation.name if output.imported else ""
    return bool(find_sites(read_bytes(f"{output.directory}/{name}"), imported_as))
