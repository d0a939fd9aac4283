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
from store.base.directory_kinds import AREA_RECORD
from store.base.records import read_record, write_record
from store.errors import StoreError
from store.objects.area import VERSIONS, Area, Release, read_area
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


def areas_below(top: str, forgotten: Collection[str], depth: int = SEARCH_DEPTH) -> Iterator[Area]:
    """The areas in `top` and in its directories, `depth` deep. Follows no link.

    Raises StoreError for a directory or an area that cannot be read.
    """
    if top in forgotten:
        return
    with _needed_as_proof(top):
        area, below = read_area(top), list(os.scandir(top)) if depth else []
    if area:
        yield area
    for entry in below:
        if entry.is_dir(follow_symlinks=False) and not _HOLDS_NO_AREA.fullmatch(entry.name):
            yield from areas_below(entry.path, forgotten, depth - 1)


def areas_beside(folder: str, forgotten: Collection[str]) -> Iterator[Area]:
    """The areas in the directory that holds `folder`, as far as this user may look there."""
    parent = os.path.dirname(folder)
    for record in glob.glob(f"*/{AREA_RECORD}", root_dir=parent):
        other = os.path.join(parent, record.removesuffix(f"/{AREA_RECORD}"))
        yield from areas_below(other, forgotten, depth=0)


def forget(store: Store, folders: Collection[str]) -> None:
    for known in _remembered(store):
        if known.folder in folders or known.area.prefix in folders:
            disk.remove_tree(_file(store, known.folder))


def known_areas(
    store: Store, named: Sequence[str], forgotten: Collection[str] = ()
) -> Iterator[tuple[Area, bool]]:
    """Each with whether it is there just now. `named` are areas, or directories of areas.

    Raises StoreError for one that is there and cannot be read.
    """
    for known in _remembered(store):
        if known.folder not in forgotten and known.area.prefix not in forgotten:
            places = sorted({known.folder, known.area.prefix})
            live = [area for place in places for area in areas_below(place, (), depth=0)]
            yield from [(area, True) for area in live] or [(known.area, False)]
    for folder in store.areas:
        yield from ((area, True) for area in areas_below(folder, forgotten, depth=0))
    for folder in named:
        places = [folder, *(entry.path for entry in _listed(folder))]
        if not (found := [area for place in places for area in areas_below(place, (), depth=0)]):
            raise InputError("no-area", f"{folder} is no area and holds none", "fix --used-by")
        yield from ((area, True) for area in found)


def _lost(known: Known, area: Area) -> list[Release]:
    if known.area.id != area.id:
        return []
    accounted = {*area.retired, *(release.identity for release in area.releases)}
    return [r for r in (*known.lost, *known.area.releases) if r.identity not in accounted]


@contextlib.contextmanager
def _needed_as_proof(folder: str) -> Iterator[None]:
    try:
        yield
    except (StoreError, OSError) as error:
        cause = error.message if isinstance(error, StoreError) else str(error)
        raise StoreError(
            "unreadable-area",
            f"it is not known whether an area at {folder} uses this one: {cause}",
            f"nothing was changed; make it readable, or if it does not, add --forget {folder}",
        ) from None


def _listed(folder: str) -> list["os.DirEntry[str]"]:
    """A directory that is absent is empty, and one that cannot be read raises."""
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _remembered(store: Store) -> list[Known]:
    listed = (e for state in {store.state, store.own_state} for e in _listed(f"{state}/areas"))
    return list(
        filter(None, (_read(entry.path) for entry in listed if entry.name.endswith(".json")))
    )


def _read(file: str) -> Known | None:
    return read_record(file, Known, "known area", FORMAT, "delete it, and publish that area again")


def _file(store: Store, folder: str) -> str:
    return os.path.join(store.own_state, "areas", f"{canonical.digest('area', folder)}.json")
