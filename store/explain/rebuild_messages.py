"""Format the causes of a rebuild, and changed fields, as lines of text."""

import difflib
import re
from collections.abc import Iterator, Sequence

from store.explain.derivation_changes import FieldChange
from store.explain.rebuild_causes import ChangedRecipe

_LONG_DIGEST = re.compile(r"\b([0-9a-f]{12})[0-9a-f]{20,}\b")
_SHOWN_FIELDS = 3


def cause_lines(cause: ChangedRecipe) -> Iterator[str]:
    yield f"{cause.name} ({cause.recipe})" if cause.recipe else cause.name
    for change in cause.changes:
        yield from (f"  {line}" for line in change_lines(change))
    if len(cause.chain) > 1:
        yield f"  chain: {' -> '.join(cause.chain)}"
    if others := [name for name in cause.moved if name not in cause.chain]:
        yield f"  also through: {', '.join(others)}"


def change_lines(change: FieldChange) -> Iterator[str]:
    if _has_lines(change):
        old, new = ((side or "").split("\n") for side in (change.old, change.new))
        yield f"{change.field}:"
        yield from (f"  {line}" for line in list(difflib.unified_diff(old, new, lineterm=""))[2:])
    else:
        yield f"{change.field}: {_value(change.old)} -> {_value(change.new)}"


def in_brief(causes: Sequence[ChangedRecipe], name: str) -> str:
    """Say in one line why the package `name` is rebuilt.

    Old and new values are shown only for its own changes. For a dependency, only the fields' names
    are.
    """
    parts = []
    for cause in causes:
        own = cause.name == name
        fields = [
            next(change_lines(change)) if own and not _has_lines(change) else change.field
            for change in cause.changes[:_SHOWN_FIELDS]
        ]
        if (more := len(cause.changes) - _SHOWN_FIELDS) > 0:
            fields.append(f"and {more} more")
        parts.append(f"changed{'' if own else f' in {cause.name}'}: {', '.join(fields)}")
    return "; ".join(parts)


def _has_lines(change: FieldChange) -> bool:
    return "\n" in f"{change.old}{change.new}"


def _value(value: str | None) -> str:
    return "(none)" if value is None else _LONG_DIGEST.sub(r"\1", value) or '""'
