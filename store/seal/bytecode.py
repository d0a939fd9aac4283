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
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from store.base.disk import EPOCH
from store.objects.file_digest_cache import OWN
from store.seal.output_being_sealed import Output

_CACHED = re.compile(r"(.*/)?__pycache__/([^/]+?)\.[a-z]+-\d+(\.opt-\d)?\.pyc")
# PEP 552: after the magic number come the flags, and with flags 0 the source's time and size.
_BY_TIME_AND_SIZE = struct.Struct("<4xII")


class Source(NamedTuple):
    """All that the bytecode of a Python file is made from, besides its name and the Python."""

    digest: str
    has_sites: bool
    # The name and digest of each file of bytecode that came with it.
    shipped: list[tuple[str, str]]


# Puts the bytecode of these sources into the output, and returns the names of those files.
Compiler = Callable[[Mapping[str, Source]], Collection[str]]


def normalise_bytecode(output: Output, compile_files: Compiler | None) -> None:
    """Make the output's .pyc files reproducible, and compile those that are missing.

    `compile_files` is None if the build sees no Python. Only a Python can compute its own hashes,
    so the bytecode of any other than the build's is checked by the source's time and size.
    """
    files = output.files()
    present = {name for name in files if name.endswith(".py")} | _linked_sources(output)
    cached = {name: origin for name in files if (origin := source_of(name)) in present}
    wanted = {name for name in present if name.startswith("lib/python")} | set(cached.values())
    sources = {name: _source(output, name) for name in sorted(wanted)}
    shipped = {}
    for name, origin in cached.items():
        status = os.stat(f"{output.directory}/{origin}")
        # The time of an imported file shows whether the recipe's script has changed it.
        is_doubtful = status.st_mtime != EPOCH if output.imported else bool(compile_files)
        if is_doubtful or sources[origin].has_sites:
            os.unlink(f"{output.directory}/{name}")
        else:
            sources[origin].shipped.append((name, output.scan(name).digest))
            shipped[name] = _BY_TIME_AND_SIZE.pack(EPOCH, status.st_size)
    caches = {f"{output.directory}/{posixpath.dirname(name)}/__pycache__" for name in wanted}
    compiled: Collection[str] = ()
    if compile_files and wanted and not any(map(os.path.islink, caches)):
        compiled = compile_files(sources)
    for name, header in shipped.items():
        if name not in compiled:
            with open(output.editable(name), "r+b", buffering=0) as file:
                os.pwrite(file.fileno(), header, 4)


def source_of(name: str) -> str:
    """Return the name of the Python file whose bytecode `name` would be, or ''."""
    found = _CACHED.fullmatch(name) if name.endswith(".pyc") else None
    return f"{found[1] or ''}{found[2]}.py" if found else ""


def _source(output: Output, name: str) -> Source:
    scan = output.scan(name)
    return Source(scan.digest, any(output.imported or s.package != OWN for s in scan.sites), [])


def _linked_sources(output: Output) -> set[str]:
    """Return the .py links to the output's own files. Python keeps bytecode by a link's name."""
    top = os.path.realpath(output.directory)
    links = {n: os.path.realpath(f"{top}/{n}") for n in output.links() if n.endswith(".py")}
    return {n for n, file in links.items() if file.startswith(f"{top}/") and os.path.isfile(file)}
