"""Group items into batches that can be moved together."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

# Small records are moved together, since they share packs and would each wait for the network.
# A batch of them lies on the local disk meanwhile.
RECORDS_A_BATCH = 128
_T = TypeVar("_T")


def batches(
    items: Iterable[_T],
    size_of: Callable[[_T], int],
    max_count: int = RECORDS_A_BATCH,
    max_size: int = 256 << 20,
    count_of: Callable[[_T], int] = lambda item: 1,
) -> Iterator[list[_T]]:
    """Yield `items` in order, in lists within both limits. An item over a limit goes alone."""
    batch: list[_T] = []
    size = count = 0
    for item in items:
        if batch and (size + size_of(item) > max_size or count + count_of(item) > max_count):
            yield batch
            batch, size, count = [], 0, 0
        batch.append(item)
        size, count = size + size_of(item), count + count_of(item)
    if batch:
        yield batch
