"""The areas that this store knows of, which may rest on a baseline that is to be retired."""

import contextlib
import glob
import os
from collections.abc import Collection, Iterator, Sequence

import msgspec

from derivations import canonical
from derivations.errors import InputError
from store.base import disk
from store.base.records import read_record, write_record
from store.errors import StoreError
from store.objects.area import RECORD_FILE, Area, read_area
from store.objects.local import Store

FORMAT = 1


class Known(msgspec.Struct, frozen=True):
    """An area that was published from this store, as it last was."""

    format: int
    folder: str
    area: Area


def remember(store: Store, folder: str, area: Area) -> None:
    file, known = _file(store, folder), Known(FORMAT, folder, area)
    with contextlib.suppress(StoreError):
        if _read(file) == known:
            return
    write_record(file, known)


def forget(store: Store, folders: Collection[str]) -> None:
    for known in _remembered(store):
        if known.folder in folders or known.area.prefix in folders:
            disk.remove_tree(_file(store, known.folder))


def known_areas(
    store: Store, named: Sequence[str], forgotten: Collection[str] = ()
) -> Iterator[tuple[Area, bool]]:
    """Each with whether it could be read just now. `named` are areas, or folders of areas."""
    for known in _remembered(store):
        if known.folder not in forgotten and known.area.prefix not in forgotten:
            live = list(filter(None, map(_readable, {known.folder, known.area.prefix})))
            yield from [(area, True) for area in live] or [(known.area, False)]
    folders = list(store.areas)
    for folder in named:
        below = glob.glob(f"{glob.escape(folder)}/*/{RECORD_FILE}")
        if not below and not read_area(folder):
            raise InputError("no-area", f"{folder} is no area and holds none", "mend --used-by")
        folders += [folder, *(file.removesuffix(f"/{RECORD_FILE}") for file in below)]
    yield from ((area, True) for area in map(read_area, folders) if area)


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
