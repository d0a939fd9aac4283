"""The functions behind `history` and `rollback`, which take a published area or a cache."""

import os
from collections.abc import Sequence

from derivations.errors import InputError
from store.base.detect_directory_kind import kind_of
from store.base.name_checks import check_label
from store.context import Context
from store.history.binary_cache_releases import CachedName, roll_back_name
from store.history.choose_rollback_release import PastRelease, Rollback
from store.history.published_view_releases import roll_back_view, view_releases
from store.objects.published_area import read_area
from store.publish.destination import Destination


def history(
    context: Context, name: str, place: str, trust: Sequence[str] = (), platform: str = ""
) -> list[PastRelease]:
    """Return the releases of `name`, newest first.

    `place` is a published area, where `name` is a view, or the address of a cache. For a cache, the
    public key files `trust` default to the settings, and `platform` chooses among the releases.
    """
    check_label(name, "a view or a package")
    if is_area(place) and (area := read_area(place)):
        return view_releases(place, area, name)[::-1]
    return CachedName(context, place, name, trust, platform).releases()[::-1]


def rollback(
    context: Context,
    name: str,
    place: Destination | str,
    to: str = "",
    *,
    key: str = "",
    trust: Sequence[str] = (),
    platform: str = "",
    dry_run: bool = False,
) -> Rollback:
    """Switch `name` to its previous release, or to the one whose id starts with `to`.

    `place` is as for `history`, or a `Destination` such as a CVMFS `Repository`. In a cache, the
    switch is signed with the secret `key`, which defaults to the settings.
    """
    check_label(name, "a view or a package")
    if isinstance(place, Destination):
        return roll_back_view(place, name, to, dry_run)
    if is_area(place):
        return roll_back_view(Destination(context, place), name, to, dry_run)
    return roll_back_name(
        context, place, name, to, key=key, trust=trust, platform=platform, dry_run=dry_run
    )


def is_area(place: str) -> bool:
    """Return whether `place` is a published area. If not, it is taken for a cache's address.

    Raises InputError for a directory that is neither.
    """
    kind = kind_of(place)
    if kind not in ("area", "signed cache") and ":" not in place:
        problem = "is no published area and no cache" if os.path.exists(place) else "does not exist"
        hint = "give --from the directory or address that `publish --to` or `push --to` had"
        raise InputError("wrong-kind", f"{place} {problem}", hint)
    return kind == "area"
