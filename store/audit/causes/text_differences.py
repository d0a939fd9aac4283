"""Guess why two texts differ: the lines of a file, a program's strings, or lists of names."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from store.audit.causes.kinds_of_cause import Cause, Finding, best, first_difference, inside, shown

_T = TypeVar("_T")
_DAY = rb"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_MONTH = rb"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_TIMES = (
    rb"20\d\d[-/.][01]\d[-/.][0-3]\d|20\d\d[01]\d[0-3]\d(?:[T_-]?[0-2]\d[0-5]\d(?:[0-5]\d)?)?(?!\d)",
    rb"[0-2]?\d:[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?(?!\d)",
    rb"(?:%s,? +)?(?:%s +\d\d?(?:,? 20\d\d)?|\d\d? %s 20\d\d)" % (_DAY, _MONTH, _MONTH),
    # Seconds since 1970, from 2017 to 2039, or thousandths of them and so on.
    rb"(?:1[5-9]|2[01])\d{8}(?:\.\d+|(?:\d{3}){0,3})(?![0-9a-f])",
)
# Each is masked before the next is sought, so a time in a path counts as a time.
_PATTERNS: tuple[tuple[Cause, re.Pattern[bytes]], ...] = (
    ("time", re.compile(rb"(?<!\d)(?:%s)" % b"|".join(_TIMES))),
    ("path", re.compile(rb"(?<!/)(?:/+[\w.+@~\x00-]+){2,}|\btmp\.\w{10}\b")),
    ("random", re.compile(rb"(?<![0-9A-Fa-f])(?=[A-Fa-f-]{0,32}\d)[0-9A-Fa-f-]{8,}")),
    # What mkstemp makes up: six or more letters and digits, in mixed case.
    ("random", re.compile(rb"(?<![^\W_])(?=[^\W_]{0,40}(?:[a-z\d][A-Z]|\d[a-z]))[^\W_]{6,}")),
    ("random", re.compile(rb"\d+")),
)
_WORD = re.compile(rb"[^\s,;:'\"\[\]{}()]+")
_MOST_LINES = 2000
_AROUND = 60
_MOST_OF_A_LINE = 4096


def compare_text(old: bytes, new: bytes) -> list[Finding]:
    if old != new and Counter(_WORD.findall(old)) == Counter(_WORD.findall(new)):
        start = first_difference(old, new)
        line = old.count(b"\n", 0, start) + 1
        cause: Cause = "order" if _WORD.findall(old) != _WORD.findall(new) else "unknown"
        return [Finding((cause,), (f"line {line}",), *(_near(t, start) for t in (old, new)))]
    return compare_lists(old.split(b"\n"), new.split(b"\n"), "line")


def compare_lists(old: Sequence[bytes], new: Sequence[bytes], noun: str = "") -> list[Finding]:
    """Guess why two lists of texts differ. With a `noun`, findings name the item: "line 3"."""
    findings: list[Finding] = []
    reordered = Counter(old) == Counter(new)
    for number, before, after in _pairs(old, new, in_place=reordered):
        where = noun and f"{noun} {number + 1}"
        if reordered:
            return inside(None, where, [Finding(("order",), (), shown(before), shown(after))])
        findings += inside(None, where, compare_line(before, after))
        if len(findings) >= 200:
            break
    return best(findings)


def compare_line(old: bytes, new: bytes) -> list[Finding]:
    start = first_difference(old, new)
    whole = _near(old, start), _near(new, start)
    if sorted(_WORD.findall(old)) == sorted(_WORD.findall(new)) and old.split() != new.split():
        return [Finding(("order",), (), *whole)]
    first = max(0, start - _MOST_OF_A_LINE // 2)
    old, new = (line[first : first + _MOST_OF_A_LINE] for line in (old, new))
    findings = []
    for cause, pattern in _PATTERNS:
        before, after = pattern.findall(old), pattern.findall(new)
        if len(before) == len(after):
            pairs = [(a, b) for a, b in zip(before, after, strict=True) if a != b]
            findings += [Finding((cause,), (), shown(a), shown(b)) for a, b in pairs[:1]]
            old, new = pattern.sub(b"\0", old), pattern.sub(b"\0", new)
    if old != new or not findings:
        # Numbers differ in any two unrelated lines.
        findings = [f for f in findings if f.causes != ("random",)]
        findings.append(Finding(("unknown",), (), *whole))
    return findings


def by_unique_name(items: Iterable[tuple[str, _T]]) -> dict[str, _T]:
    """Return a dict of (name, value) pairs. A name that repeats gets a number, as in `a (2)`."""
    found, seen = {}, Counter[str]()
    for name, value in items:
        seen[name] += 1
        found[f"{name} ({seen[name]})" if seen[name] > 1 else name] = value
    return found


def _pairs(
    old: Sequence[bytes], new: Sequence[bytes], in_place: bool
) -> Iterator[tuple[int, bytes, bytes]]:
    if in_place or len(old) == len(new):
        yield from ((n, a, b) for n, (a, b) in enumerate(zip(old, new, strict=True)) if a != b)
        return
    unequal = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    start = next(unequal, min(len(old), len(new)))
    old, new = old[start : start + _MOST_LINES], new[start : start + _MOST_LINES]
    for tag, a, a_end, b, b_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal":
            continue
        for n in range(max(a_end - a, b_end - b)):
            before = old[a + n] if a + n < a_end else b""
            yield start + min(a + n, a_end), before, new[b + n] if b + n < b_end else b""


def _near(text: bytes, at: int) -> str:
    start = max(text.rfind(b"\n", 0, at) + 1, at - _AROUND)
    return shown(text[start : at + _AROUND].partition(b"\n")[0])
