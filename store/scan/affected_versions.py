"""Decide whether an advisory applies to a version, by OSV's rules and the ecosystem's order."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from store.registries.version_order import Order
from store.scan.osv_files import Affected, Range


class Verdict(NamedTuple):
    """Whether a version is affected and, if so, the next version or commit that has the fix."""

    applies: Literal["yes", "no", "unknown"]
    fixed: str = ""


def judge(affected: Affected, version: str, order: Order) -> Verdict:
    """Return what one entry of an advisory says of `version`. What it leaves open is unknown."""
    listed = affected.versions or ()
    try:
        own = order(version)
    except ValueError:
        return Verdict("yes" if version in listed else "unknown")
    keys = list(_keys(listed, order))
    verdicts = [_in_range(one, own, order) for one in affected.ranges if one.type != "GIT"]
    commits = [event for one in affected.ranges if one.type == "GIT" for event in one.events]
    for verdict in verdicts:
        if verdict.applies == "yes":
            return verdict
    if own in keys:
        fixes = [f"commit {event.fixed[:12]}" for event in commits if event.fixed]
        return Verdict("yes", " or ".join(fixes))
    if verdicts:
        return Verdict("unknown" if any(v.applies == "unknown" for v in verdicts) else "no")
    # A list of releases says nothing of later ones, unless the fault has been fixed.
    is_open = commits and not any(event.fixed or event.last_affected for event in commits)
    is_later = is_open and all(own > key for key in keys)
    return Verdict("unknown" if affected.versions is None or is_later else "no")


def _keys(versions: tuple[str, ...], order: Order) -> Iterator[Any]:
    for version in versions:
        try:
            yield order(version)
        except ValueError:
            # A version that cannot be ordered is not ours, which can.
            continue


def _in_range(span: Range, own: Any, order: Order) -> Verdict:
    try:
        limits = [event.limit for event in span.events if event.limit]
        if limits and not any("*" in limit or own < order(limit) for limit in limits):
            return Verdict("no")
        starts = [order(e.introduced) for e in span.events if e.introduced not in ("", "0")]
        fixes = sorted((order(e.fixed), e.fixed) for e in span.events if e.fixed)
        lasts = [order(e.last_affected) for e in span.events if e.last_affected]
    except ValueError:
        return Verdict("unknown")
    starts = [start for start in starts if start <= own]
    if not starts and not any(event.introduced == "0" for event in span.events):
        return Verdict("no")
    # It is affected unless an end lies between the nearest start and itself.
    start = max(starts, default=None)
    if any(fix <= own and (start is None or start < fix) for fix, _ in fixes) or any(
        last < own and (start is None or start <= last) for last in lasts
    ):
        return Verdict("no")
    return Verdict("yes", next((text for fix, text in fixes if fix > own), ""))
