"""Measure what a sandbox's processes use."""

import contextlib


def memory_of(pid: int) -> int:
    """Bytes resident and not backed by files, summed over the descendants of `pid`."""
    import psutil

    total = 0
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                memory = process.memory_info()
                total += memory.rss - memory.shared
    return total
