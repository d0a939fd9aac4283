"""Which area each path of a closure is to be used from."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from derivations.walk import nearest_first
from store.errors import StoreError
from store.objects.area import read_area, seen_at
from store.objects.local import Store
from store.objects.path import StorePath, needed_by, path_below


class Placed(NamedTuple):
    """`area` is as users see it. `path` is the published copy or, if it is `new`, ours."""

    path: StorePath
    area: str
    new: bool = False

    @property
    def location(self) -> str:
        return f"{self.area}/{self.path.path}"

    def links(self) -> dict[str, str]:
        """The area that a published copy takes each of its dependencies from."""
        used = () if self.new else map(self.path.dependency, self.path.manifest.references)
        return {u.path: self.area if u.root == self.path.root else u.root for u in used}


def baselines_for(store: Store, folder: str, prefix: str) -> dict[str, str]:
    """Where we read each reference area, by where users see it.

    An area that rests on the destination is none, so a test area's paths can join its baseline.
    """
    found: dict[str, str] = {}
    for area in store.areas:
        record = read_area(area)
        if area != folder and prefix not in (seen_at(area), *(record.baselines if record else ())):
            found.setdefault(seen_at(area), area)
    return found


def place(closure: Sequence[StorePath], own: str, areas: Mapping[str, str]) -> dict[str, Placed]:
    """`areas` has where we read each, `own` first. The result has dependencies first.

    A path is taken from where a published dependant takes it, as two copies would load twice.
    """
    placed: dict[str, Placed] = {}
    linked: dict[str, str] = {}
    for path in reversed(closure):
        for area in [linked[path.path]] if path.path in linked else areas:
            if found := path_below(areas.get(area, area), path.path):
                placed[path.path] = Placed(found, area)
                linked = placed[path.path].links() | linked
                break
        else:
            _require_free(path, linked.get(path.path, own), own, areas[own])
            # Read anew, so that what is generated doesn't depend on how the path came to us.
            placed[path.path] = Placed(StorePath(path.root, path.path), own, new=True)
    return dict(reversed(placed.items()))


def needs(
    placed: Mapping[str, Placed], tops: Sequence[StorePath], areas: Mapping[str, str]
) -> dict[str, tuple[str, ...]]:
    """All that `tops` use, by area, dependencies first. `areas` has where we read each."""
    wanted = needed_by([copy.path for copy in placed.values()], (top.path for top in tops))
    copies = {(copy.area, path): copy for path, copy in placed.items() if path in wanted}

    def linked(place: tuple[str, str]) -> list[tuple[str, str]]:
        # A published copy may link to another copy than the placed one, and that to further ones.
        area, path = place
        if not (copy := copies.get(place)):
            if not (found := path_below(areas.get(area, area), path)):
                return []
            copy = Placed(found, area)
        return [(its_area, used) for used, its_area in copy.links().items()]

    seen = nearest_first(copies, linked)
    order = {path: number for number, path in enumerate(placed)}
    found: dict[str, list[str]] = {}
    for area, path in sorted(seen, key=lambda pair: (order.get(pair[1], -1), pair)):
        found.setdefault(area, []).append(path)
    return {area: tuple(paths) for area, paths in found.items()}


def _require_free(path: StorePath, area: str, own: str, folder: str) -> None:
    if area != own:
        raise StoreError(
            "area-gone",
            f"what is published takes {path.path} from {area}, where it is not",
            "mount that baseline, or publish to a new area",
        )
    if os.path.lexists(f"{folder}/{path.path}"):
        raise in_the_way(f"{own}/{path.path}")


def in_the_way(location: str) -> StoreError:
    return StoreError(
        "in-the-way",
        f"{location} is there, and `store publish` did not write it",
        "move it away, or publish to another directory",
    )
