"""The result of a publish: each package, whether it is new, and its size before and after."""

from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

from store.objects.published_area import Area, read_area
from store.objects.store_path import StorePath, path_below
from store.publish.reuse_published_paths import Placed


class Amount(msgspec.Struct, frozen=True):
    """A store path's number of files and links, and their bytes, without generated files."""

    path: str
    files: int
    size: int


class PublishedPackage(Amount, frozen=True):
    """The report of `store publish` on one package. `before` is its last published size."""

    name: str
    state: Literal["new", "present", "baseline"]
    location: str
    before: Amount | None = None


class Published(msgspec.Struct, frozen=True):
    """The result of `store publish`, with where users find the requested `paths` and the `view`."""

    area: str
    changed: bool
    paths: list[str]
    view: str
    packages: list[PublishedPackage]


def packages_of(
    placed: Iterable[Placed], area: Area, view: str, areas: Mapping[str, str]
) -> list[PublishedPackage]:
    """Report on each package of a publish, comparing a new one with its last published version.

    `area` lists what the destination had, and `areas` says where to read each published directory.
    Versions in the view named `view` are preferred for the comparison.
    """
    earlier: dict[str, tuple[str, str]] = {}
    for seen, directory in list(areas.items())[::-1]:
        record = area if seen == area.prefix else read_area(directory)
        if not record:
            continue
        for release in sorted(record.releases, key=lambda r: r.view == view):
            for root, paths in release.places(seen).items():
                earlier |= {p.rpartition("/")[0]: (areas.get(root, root), p) for p in paths}
    packages = []
    for copy in placed:
        where = earlier.get(copy.path.path.rpartition("/")[0]) if copy.new else None
        before = path_below(*where) if where else None
        packages.append(
            PublishedPackage(
                *_amounts(copy.path),
                copy.path.name,
                "new" if copy.new else "present" if copy.area == area.prefix else "baseline",
                copy.location,
                Amount(*_amounts(before)) if before else None,
            )
        )
    return packages


def _amounts(path: StorePath) -> tuple[str, int, int]:
    return path.path, path.manifest.files, path.manifest.size
