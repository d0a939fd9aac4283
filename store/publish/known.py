"""The areas that this store knows of: what it published there, and what rests on a baseline."""

import contextlib
import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence

import msgspec

from derivations import canonical
from derivations.errors import InputError
from store.base import disk
from store.base.folders import entries
from store.base.records import read_record, write_record
from store.errors import StoreError
from store.objects.area import RECORD_FILE, VERSIONS, Area, Release, read_area
from store.objects.local import Store
from store.objects.manifest import GENERATED

FORMAT = 1
# How many directories below a repository's top an area is still found.
SEARCH_DEPTH = 6
_HOLDS_NO_AREA = re.compile(rf".*-[0-9a-f]{{32}}|\{VERSIONS}|\{GENERATED}|\.cvmfs")


class Known(msgspec.Struct, frozen=True):
    """An area that was published from this store, as it last was, and what it had lost by then."""

    format: int
    folder: str
    area: Area
    lost: tuple[Release, ...] = ()


def remember(store: Store, folder: str, area: Area, replaced: str = "") -> None:
    """`replaced` is a view that has just been published, so its lost versions no longer count."""
    file, old = _file(store, folder), None
    with contextlib.suppress(StoreError):
        old = _read(file)
    lost = [r for r in (_lost(old, area) if old else ()) if not r.view or r.view != replaced]
    if (known := Known(FORMAT, folder, area, tuple(lost))) != old:
        write_record(file, known)


def is_known(store: Store, folder: str) -> bool:
    return os.path.exists(_file(store, folder))


def lost_releases(store: Store, folder: str, area: Area) -> list[Release]:
    """What this store has seen in the area, which now lacks it although nobody retired it.

    An area can't tell by itself: a rollback, or a gateway, takes a release out of its record too.
    """
    found = (k for k in _remembered(store) if folder in (k.folder, k.area.prefix))
    return list({r.identity: r for known in found for r in _lost(known, area)}.values())


def describe_loss(release: Release) -> str:
    name = release.view or release.key
    return f"{release.label} was published and has gone; publish it again, or retire {name}"


def areas_below(top: str, depth: int = SEARCH_DEPTH) -> Iterator[Area]:
    """The areas in `top` and in its directories, `depth` deep. Follows no link."""
    if area := _readable(top):
        yield area
    for entry in entries(top) if depth else ():
        if entry.is_dir(follow_symlinks=False) and not _HOLDS_NO_AREA.fullmatch(entry.name):
            yield from areas_below(entry.path, depth - 1)


def forget(store: Store, folders: Collection[str]) -> None:
    for known in _remembered(store):
        if known.folder in folders or known.area.prefix in folders:
            disk.remove_tree(_file(store, known.folder))


def known_areas(
    store: Store, named: Sequence[str], forgotten: Collection[str] = ()
) -> Iterator[tuple[Area, bool]]:
    """Each with whether it could be read just now. `named` are areas, or directories of areas."""
    for known in _remembered(store):
        if known.folder not in forgotten and known.area.prefix not in forgotten:
            live = list(filter(None, map(_readable, {known.folder, known.area.prefix})))
            yield from [(area, True) for area in live] or [(known.area, False)]
    folders = list(store.areas)
    for folder in named:
        below = glob.glob(f"{glob.escape(folder)}/*/{RECORD_FILE}")
        if not below and not read_area(folder):
            raise InputError("no-area", f"{folder} is no area and holds none", "fix --used-by")
        folders += [folder, *(file.removesuffix(f"/{RECORD_FILE}") for file in below)]
    yield from ((area, True) for area in map(read_area, folders) if area)


def _lost(known: Known, area: Area) -> list[Release]:
    if known.area.id != area.id:
        return []
    accounted = {*area.retired, *(release.identity for release in area.releases)}
    return [r for r in (*known.lost, *known.area.releases) if r.identity not in accounted]


def _readable(folder: str) -> Area | None:
    with contextlib.suppress(StoreError, OSError):
        return read_area(folder)
    return None


def _remembered(store: Store) -> list[Known]:
    patterns = {f"{glob.escape(state)}/areas/*.json" for state in (store.state, store.own_state)}
    return list(filter(None, (_read(file) for p in patterns for file in glob.glob(p))))


def _read(file: str) -> Known | None:
    return read_record(file, Known, "known area", FORMAT, "delete it, and publish that area again")


def _file(store: Store, folder: str) -> str:
    return os.path.join(store.own_state, "areas", f"{canonical.digest('area', folder)}.json")
