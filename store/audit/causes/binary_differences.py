"""Guess why two byte strings of unknown format differ."""

import itertools
import re
import time
from collections import Counter

from store.audit.causes.kinds_of_cause import (
    MOST_FINDINGS,
    Cause,
    Data,
    Finding,
    best,
    differing,
    first_difference,
    is_reason,
    shown,
)
from store.audit.causes.text_differences import compare_lists, compare_text
from store.build.vary_environment_for_audit import TRACES

_BEFORE = 1 << 12
_WINDOW = 4 << 20
_STRING = re.compile(rb"[\x20-\x7e]{4,}")
# Machine code is full of short runs that happen to be printable.
_WORDY = re.compile(rb"[\w./: -]{4}")
_CONTROL = re.compile(rb"[\x00-\x06\x0e-\x1a]")
_TRACE = re.compile("|".join(map(re.escape, TRACES.values())).encode())
# No path that is audited was built before 2017.
_EARLIEST = 1_500_000_000
_RANDOM_BYTES = range(6, 65)


def compare_raw(old: Data, new: Data) -> list[Finding]:
    """Guess why two byte strings differ, from a few megabytes at their first difference."""
    first = first_difference(old, new)
    start = 0 if first < _WINDOW // 2 else first - _BEFORE
    before, after = old[start : start + _WINDOW], new[start : start + _WINDOW]
    if not _CONTROL.search(before) and not _CONTROL.search(after):
        found = compare_text(before, after)
        where = (f"from byte {first}",)
        return [Finding(f.causes, where, f.audited, f.rebuilt) for f in found] if start else found
    texts = _strings(before), _strings(after)
    strings = _compare_strings(*texts)
    cause = _cause_in_place(before, after) if len(old) == len(new) else "unknown"
    if (reasons := list(filter(is_reason, strings))) and cause != "time":
        return best(reasons)
    if traced := _traced(*texts):
        return traced
    samples = (data[first : first + 16].hex(" ") for data in (old, new))
    sizes = f", of {len(old)} and {len(new)}" if len(old) != len(new) else ""
    return [Finding((cause,), (f"byte {first}{sizes}",), *samples)]


def _strings(data: bytes) -> list[bytes]:
    return [text for text in _STRING.findall(data) if _WORDY.search(text)]


def _compare_strings(old: list[bytes], new: list[bytes]) -> list[Finding]:
    """Compare the strings that only one side has first, as a linker may reorder the rest."""
    shared = set(old) & set(new)
    gone, come = ([text for text in side if text not in shared] for side in (old, new))
    return list(filter(is_reason, compare_lists(gone, come))) or compare_lists(old, new)


def _traced(old: list[bytes], new: list[bytes]) -> list[Finding]:
    """Find the new strings that hold a value which an audit sets, such as its user's name."""
    gone, come = sorted(set(old) - set(new)), sorted(set(new) - set(old))
    findings = []
    for text in [text for text in come if _TRACE.search(text)][:MOST_FINDINGS]:
        start = _TRACE.split(text)[0]
        earlier = next((other for other in gone if other.startswith(start)), b"absent")
        findings.append(Finding(("unknown",), ("a string",), shown(earlier), shown(text)))
    return findings


def _cause_in_place(old: bytes, new: bytes) -> Cause:
    places = list(itertools.islice(differing(old, new), 4096))
    first, last = places[0], places[-1]
    if last - first < 8 and _is_time(old, new, first, last):
        return "time"
    if len(places) > 1 and Counter(old[n] for n in places) == Counter(new[n] for n in places):
        return "order"
    dense = len(places) > (last - first) * 3 // 4
    return "random" if dense and last - first + 1 in _RANDOM_BYTES else "unknown"


def _is_time(old: bytes, new: bytes, first: int, last: int) -> bool:
    """Return whether the bytes from `first` to `last` are part of a Unix time on both sides."""
    latest = time.time() + 86400
    for width, unit in ((4, 1), (8, 10**3), (8, 10**6), (8, 10**9)):
        for start in range(max(0, last - width + 1), first + 1):
            # Digits in a string also read as such a number.
            parts = [data[start : start + width] for data in (old, new)]
            if not all(map(_STRING.fullmatch, parts)) and all(
                _EARLIEST < int.from_bytes(part, "little") / unit < latest for part in parts
            ):
                return True
    return False
