"""Take times and owners out of static libraries.

conda-forge's ar writes the clock into an archive's index, whatever SOURCE_DATE_EPOCH says.
"""

import os
from functools import partial

from store.base import ar_archives
from store.seal.output_being_sealed import Output

# A member's time, user and group, as ar's D modifier writes them.
_NEUTRAL = b"0".ljust(12) + b"0".ljust(6) + b"0".ljust(6)


def normalise_archives(output: Output) -> None:
    """Zero the times and owners in a build's static libraries, unless they were only imported."""
    if output.imported:
        return
    for name in output.files():
        if name.endswith(".a"):
            with open(output.editable(name), "r+b") as file:
                for header in _headers(file.fileno()):
                    os.pwrite(file.fileno(), _NEUTRAL, header + 16)


def _headers(descriptor: int) -> list[int]:
    """Return the offsets of the ar headers that hold a time, or [] for any other file."""
    try:
        entries = ar_archives.entries(partial(os.pread, descriptor))
        return [entry.at for entry in entries if entry.header[16:28].strip()]
    except ValueError:
        return []
