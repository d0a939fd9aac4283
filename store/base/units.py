"""Parse and format sizes, durations and counts."""

import re
from collections.abc import Iterable

from derivations.errors import InputError

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400}


def parse_size(text: str) -> int:
    """Return the bytes in a size such as `20G` (powers of 1000) or `20GiB` (powers of 1024)."""
    found = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([kKMGT])(i?))?B?", text)
    if not found:
        raise InputError("bad-value", f"{text!r} is not a size", "write it as 500M or 20GiB")
    if text[-1] not in "kKMGTiB" and float(found[1]):
        number = found[1]
        raise InputError("bad-value", f"the size {number} has no unit", f"write {number}G, say")
    power = "KMGT".index(found[2].upper()) + 1 if found[2] else 0
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


def parse_duration(text: str) -> float:
    found = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(s|min|h|d)", text)
    if not found:
        raise InputError("bad-value", f"{text!r} is not a duration", "write 30s, 5min, 2h or 7d")
    return float(found[1]) * _SECONDS[found[2]]


def count_text(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def first_few(items: Iterable[str], most: int = 5) -> str:
    """Join the first `most` items with commas, and say how many more there are."""
    listed = list(items)
    shown = ", ".join(listed[:most])
    return f"{shown} and {len(listed) - most} more" if len(listed) > most else shown


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if abs(size) < 1000:
            return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def time_text(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def growth_text(old: int, new: int) -> str:
    return f"+{size_text(new - old)}" if new >= old else size_text(new - old)
