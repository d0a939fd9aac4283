"""Remember the directories (areas) that this store has published to, and find who uses one."""

import contextlib
import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence

import msgspec

from derivations import canonical
from derivations.errors import InputError
from store.base import disk
from store.base.detect_directory_kind import AREA_RECORD
from store.base.files_with_format_version import read_record, write_record
from store.errors import StoreError
from store.objects.local_store import Store
from store.objects.manifest import GENERATED
from store.objects.published_area import VERSIONS, Area, Release, read_area
from store.objects.removal.strict_listing_for_gc import names_in

FORMAT = 1
# How many directories below a repository's top an area is still found.
SEARCH_DEPTH = 6
_HOLDS_NO_AREA = re.compile(rf".*-[0-9a-f]{{32}}|\{VERSIONS}|\{GENERATED}|\.cvmfs")


class KnownArea(msgspec.Struct, frozen=True):
    """The store's note of a directory that it published to, and of what was last seen there.

    `lost` are the releases that vanished from it without `store retire`, as in a CVMFS rollback.
    """

    format: int
    folder: str
    area: Area
    lost: tuple[Release, ...] = ()


def remember(store: Store, directory: str, area: Area, replaced: str = "") -> None:
    """Note in the store what the published `directory` holds, so that later losses are noticed.

    `replaced` names a view that was just published again, so its lost versions no longer count.
    """
    file, old = _file(store, directory), None
    with contextlib.suppress(StoreError):
        old = _read(file)
    lost = [r for r in (_lost(old, area) if old else ()) if not r.view or r.view != replaced]
    if (known := KnownArea(FORMAT, directory, area, tuple(lost))) != old:
        write_record(file, known)


def is_known(store: Store, directory: str) -> bool:
    return os.path.exists(_file(store, directory))


def lost_releases(store: Store, directory: str, area: Area) -> list[Release]:
    """Return the releases that vanished from the published `directory` without `store retire`.

    Only the store's own notes can tell: a CVMFS rollback also rolls back `area`, the directory's
    list.
    """
    found = (k for k in _remembered(store) if directory in (k.folder, k.area.prefix))
    return list({r.identity: r for known in found for r in _lost(known, area)}.values())


def describe_loss(release: Release) -> str:
    name = release.view or release.key
    return f"{release.label} was published and has gone; publish it again, or retire {name}"


def areas_below(top: str, forgotten: Collection[str], depth: int = SEARCH_DEPTH) -> Iterator[Area]:
    """Yield the metadata of each published directory at `top` or up to `depth` levels below it.

    Links and `forgotten` directories are skipped. Raises StoreError if something cannot be read.
    """
    if top in forgotten:
        return
    try:
        area, below = read_area(top), list(os.scandir(top)) if depth else []
    except (StoreError, OSError) as error:
        cause = error.message if isinstance(error, StoreError) else str(error)
        raise StoreError(
            "unreadable-area",
            f"it is not known whether an area at {top} uses this one: {cause}",
            f"nothing was changed; make it readable, or if it does not, add --forget {top}",
        ) from None
    if area:
        yield area
    for entry in below:
        if entry.is_dir(follow_symlinks=False) and not _HOLDS_NO_AREA.fullmatch(entry.name):
            yield from areas_below(entry.path, forgotten, depth - 1)


def areas_beside(directory: str, forgotten: Collection[str]) -> Iterator[Area]:
    """Yield the metadata of each published directory that has the same parent as `directory`."""
    parent = os.path.dirname(directory)
    for record in glob.glob(f"*/{AREA_RECORD}", root_dir=parent, include_hidden=True):
        other = os.path.join(parent, record.removesuffix(f"/{AREA_RECORD}"))
        yield from areas_below(other, forgotten, depth=0)


def forget(store: Store, directories: Collection[str]) -> None:
    for known in _remembered(store):
        if known.folder in directories or known.area.prefix in directories:
            disk.remove_tree(_file(store, known.folder))


def known_areas(
    store: Store, named: Sequence[str], forgotten: Collection[str] = ()
) -> Iterator[tuple[Area, bool]]:
    """Yield the metadata of each published directory we know of, and whether it is there now.

    They are those that the store has published to or reads from, and those in or below `named`,
    less the `forgotten`. Raises StoreError for one that cannot be read.
    """
    for known in _remembered(store):
        if known.folder not in forgotten and known.area.prefix not in forgotten:
            places = sorted({known.folder, known.area.prefix})
            live = [area for place in places for area in areas_below(place, (), depth=0)]
            yield from [(area, True) for area in live] or [(known.area, False)]
    for directory in store.areas:
        yield from ((area, True) for area in areas_below(directory, forgotten, depth=0))
    for directory in named:
        places = [directory, *(os.path.join(directory, name) for name in names_in(directory))]
        if not (found := [area for place in places for area in areas_below(place, (), depth=0)]):
            raise InputError("no-area", f"{directory} is no area and holds none", "fix --used-by")
        yield from ((area, True) for area in found)


def _lost(known: KnownArea, area: Area) -> list[Release]:
    if known.area.id != area.id:
        return []
    accounted = {*area.retired, *(release.identity for release in area.releases)}
    return [r for r in (*known.lost, *known.area.releases) if r.identity not in accounted]


def _remembered(store: Store) -> list[KnownArea]:
    directories = {f"{store.state}/areas", f"{store.own_state}/areas"}
    files = (f"{directory}/{name}" for directory in directories for name in names_in(directory))
    return [known for file in files if file.endswith(".json") and (known := _read(file))]


def _read(file: str) -> KnownArea | None:
    return read_record(
        file, KnownArea, "known area", FORMAT, "delete it, and publish that area again"
    )


def _file(store: Store, directory: str) -> str:
    return os.path.join(store.own_state, "areas", f"{canonical.digest('area', directory)}.json")
