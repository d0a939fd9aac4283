"""Hash files on the host, and work on many of them at once."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from blake3 import blake3

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_T = TypeVar("_T")
_R = TypeVar("_R")
# From this size on, reading a file's bytes takes longer than the system calls to open it.
LARGE_FILE = 1 << 18
SLOW_FILE_SECONDS = 0.001
BATCH = 64
_SLOW_BATCHES = 2
_READ_WHOLE = 1 << 20


def file_digest(path: str) -> str:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        head = os.read(descriptor, _READ_WHOLE)
        if len(head) < _READ_WHOLE and not os.read(descriptor, 1):
            return blake3(head).hexdigest()
    finally:
        os.close(descriptor)
    return blake3(max_threads=blake3.AUTO).update_mmap(path).hexdigest()


def streamed_digest(file: str) -> str:
    """Return the file's BLAKE3, reading it in chunks so that a huge file takes little memory."""
    digest, buffer = blake3(), memoryview(bytearray(1 << 20))
    with open(file, "rb", buffering=0) as stream:
        while size := stream.readinto(buffer):
            digest.update(buffer[:size])
    return digest.hexdigest()


def map_files(
    function: Callable[[_T], _R], items: Sequence[_T], size_of: Callable[[_T], int] | None = None
) -> list[_R]:
    """Return `function(item)` for each file, using threads for the large or slow ones.

    Threads pay for small files only on a cold disk, NFS or CVMFS. Elsewhere they fight over the
    interpreter's lock.
    """
    sizes = list(map(size_of, items)) if size_of else [0] * len(items)
    large = [number for number, size in enumerate(sizes) if size >= LARGE_FILE]
    if len(items) < 2 or (len(items) < BATCH and not large):
        return [function(item) for item in items]
    results: dict[int, _R] = {}

    def call(numbers: Sequence[int]) -> None:
        results.update([(number, function(items[number])) for number in numbers])

    small = [number for number, size in enumerate(sizes) if size < LARGE_FILE]
    with ExitStack() as stack:
        pool, slow_batches = cache(lambda: _threads(stack)), 0
        pending = [pool().submit(call, [n]) for n in sorted(large, key=lambda n: -sizes[n])]
        for start in range(0, len(small), BATCH):
            if slow_batches >= _SLOW_BATCHES:
                pending.append(pool().submit(call, small[start : start + BATCH]))
            else:
                began = time.monotonic()
                call(small[start : start + BATCH])
                is_slow = time.monotonic() - began > BATCH * SLOW_FILE_SECONDS
                slow_batches = slow_batches + 1 if is_slow else 0
        for future in pending:
            future.result()
    return [results[number] for number in range(len(items))]


def _threads(stack: ExitStack) -> "ThreadPoolExecutor":
    # Loading it takes as long as hashing a few hundred small files.
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0))))
    stack.callback(pool.shutdown, cancel_futures=True)
    return pool
