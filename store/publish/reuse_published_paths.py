"""Decide for each package whether to publish a new copy, or to use one already published."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from derivations.graph_walk import nearest_first
from store.errors import StoreError
from store.objects.local_store import Store
from store.objects.published_area import Area, read_area, seen_at
from store.objects.store_path import StorePath, needed_by, path_below


class Placed(NamedTuple):
    """A store path, and the published directory (`area`) that users take it from.

    If `new`, it must still be copied there.
    """

    path: StorePath
    area: str
    new: bool = False

    @property
    def location(self) -> str:
        return f"{self.area}/{self.path.path}"

    def links(self) -> dict[str, str]:
        """Map each dependency of this published package to the published directory that has it."""
        used = () if self.new else map(self.path.dependency, self.path.manifest.references)
        return {u.path: self.area if u.root == self.path.root else u.root for u in used}


def baselines_for(store: Store, directory: str, own: Area) -> dict[str, str]:
    """Return the other areas whose packages a publish to `directory`, the area `own`, may use.

    It maps the path that users see to the one that we read. A baseline must never link into its
    test area, and a test area's record may not name its baseline. So an area that has releases
    keeps to the baselines that it has.
    """
    found: dict[str, str] = {}
    for area in other_references(store, directory, own):
        if not own.releases or seen_at(area) in own.published_over:
            found.setdefault(seen_at(area), area)
    return found


def other_references(store: Store, directory: str, own: Area) -> list[str]:
    """Return the reference areas, less the area `own` at `directory` and its known test areas."""
    return [
        area
        for area in store.areas
        if area != directory and own.prefix not in (seen_at(area), *prefixes_under([area]))
    ]


def prefixes_under(directories: Iterable[str]) -> set[str]:
    """Return the prefixes of the areas at `directories`, and of all that they are test areas of."""
    records = filter(None, map(read_area, directories))
    return {prefix for record in records for prefix in (record.prefix, *record.published_over)}


def place(closure: Sequence[StorePath], own: str, areas: Mapping[str, str]) -> dict[str, Placed]:
    """Choose the published directory that supplies each path of `closure`, dependencies first.

    `areas` maps each such directory to where we read it. The first is `own`, the destination, which
    gets what none has. A path is taken from where a published dependant takes it, as two copies
    would both be loaded.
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
            if (area := linked.get(path.path, own)) != own:
                raise StoreError(
                    "area-gone",
                    f"what is published takes {path.path} from {area}, where it is not",
                    "mount that baseline, or publish to a new area",
                )
            if os.path.lexists(f"{areas[own]}/{path.path}"):
                raise in_the_way(f"{own}/{path.path}")
            # Read anew, so that what is generated doesn't depend on how the path came to us.
            placed[path.path] = Placed(StorePath(path.root, path.path), own, new=True)
    return dict(reversed(placed.items()))


def needs(
    placed: Mapping[str, Placed], tops: Sequence[StorePath], areas: Mapping[str, str]
) -> dict[str, tuple[str, ...]]:
    """Return the run-time closure of the packages `tops`, grouped by published directory.

    `placed` and `areas` are the result and the argument of `place`. Dependencies come first.
    """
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


def in_the_way(location: str) -> StoreError:
    return StoreError(
        "in-the-way",
        f"{location} is there, and `store publish` did not write it",
        "move it away, or publish to another directory",
    )
