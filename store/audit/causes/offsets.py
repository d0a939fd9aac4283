"""Where two runs of bytes differ."""

from collections.abc import Iterator

from store.audit.causes.findings import Data

_BLOCK = 1 << 12


def differing(old: Data, new: Data) -> Iterator[int]:
    for start in range(0, min(len(old), len(new)), _BLOCK):
        if (a := old[start : start + _BLOCK]) != (b := new[start : start + _BLOCK]):
            yield from (start + n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)


def first_difference(old: Data, new: Data) -> int:
    """The length of what both begin with."""
    return next(differing(old, new), min(len(old), len(new)))
