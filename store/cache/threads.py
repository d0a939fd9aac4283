"""Work on many of a cache's objects at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sandbox.limits import cpu_limit
from store.context import Context

_T = TypeVar("_T")
_R = TypeVar("_R")


def map_threads(context: Context, function: Callable[[_T], _R], items: Sequence[_T]) -> list[_R]:
    """The first error drops what has not begun. Other work of `context` is left running."""

    def call(item: _T) -> _R:
        context.stop_if_cancelled()
        return function(item)

    if len(items) < 2:
        return [call(item) for item in items]
    # Even one core needs a few, to hide the wait for the network and the disk.
    pool = ThreadPoolExecutor(min(16, max(4, cpu_limit())))
    try:
        return list(pool.map(call, items))
    except KeyboardInterrupt:
        with context.cancelling(pool):
            raise
    finally:
        pool.shutdown(cancel_futures=True)
