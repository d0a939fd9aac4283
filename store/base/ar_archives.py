"""List the members of an ar archive, such as a static library or a .deb file."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

MAGIC = b"!<arch>\n"
_HEADER_SIZE = 60


class Entry(NamedTuple):
    """A member of an ar archive: its header, the header's offset, and the size of its content."""

    header: bytes
    at: int
    size: int

    @property
    def start(self) -> int:
        return self.at + _HEADER_SIZE


def entries(read: Callable[[int, int], bytes]) -> Iterator[Entry]:
    """Yield the members of the archive that `read(count, offset)` reads. Raises ValueError."""
    if read(len(MAGIC), 0) != MAGIC:
        raise ValueError("not an ar archive")
    at = len(MAGIC)
    while header := read(_HEADER_SIZE, at):
        if header[58:] != b"`\n" or not (digits := header[48:58].strip()).isdigit():
            raise ValueError(f"no ar header at byte {at}")
        entry = Entry(header, at, int(digits))
        yield entry
        at = entry.start + entry.size + entry.size % 2
