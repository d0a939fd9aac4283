"""The layout and metadata of an area: a directory that `store publish` writes for others to use."""

import os
import re
from collections.abc import Iterable, Iterator

import msgspec

from derivations.errors import InputError
from derivations.recipes.recipe import Name, Relative
from store.base.detect_directory_kind import AREA_RECORD, kind_of
from store.base.files_with_format_version import read_record
from store.objects.manifest import GENERATED

FORMAT = 1
# Each version of a view lies here under its key, and `views/<name>` is a link to one of them.
# Both lie two levels deep, so `..` in a view means the same whether or not the link is resolved.
VERSIONS = ".versions"
VIEWS = "views"
INSTALL_FILE = "install.sh"
CATALOG = ".cvmfscatalog"
CATALOG_MARKERS = (CATALOG, ".cvmfsautocatalog")
# What is half made or half removed lies here, and nowhere else.
WORK = f"{GENERATED}/work"
LOCK_FILE = f"{GENERATED}/lock"


class Release(msgspec.Struct, frozen=True, omit_defaults=True):
    """One result of `store publish`: the version `key` of the view (merged prefix) `view`.

    If `view` is empty, it is the closure of the store path `key`. `paths` are its store paths in
    this published directory, and the view here that this one links to, if any. `baselines` has the
    same for each other published directory that it uses.
    """

    key: Relative
    published: int
    paths: tuple[Relative, ...]
    view: Name = ""
    baselines: dict[str, tuple[Relative, ...]] = {}
    # Set when a rollback has left this version, so that a later rollback passes over it.
    withdrawn: bool = False
    # The other areas that it was published over, and from which it happens to take nothing.
    unused_baselines: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.view} ({self.key[:12]})" if self.view else self.key

    @property
    def identity(self) -> str:
        return f"{self.view} {self.key}".lstrip()

    @property
    def view_names(self) -> list[str]:
        """Where its view lies in its own area, and the view there to which that links, if any."""
        shared = (path for path in self.paths if path.startswith(f"{VERSIONS}/"))
        return [f"{VERSIONS}/{self.key}", *shared] if self.view else []

    def places(self, own: str) -> dict[str, tuple[str, ...]]:
        """Return this release's store paths, grouped by the published directory that has them.

        `own` is the name to use for the release's own directory.
        """
        return {own: self.paths, **self.baselines}


class Area(msgspec.Struct, frozen=True):
    """The record of an area, which is a directory that `store publish` writes.

    `prefix` is where users see the area. `staged` says that it was written at another place. `id`
    tells it from an earlier area at the same place. `retired` has the identities of the releases
    that `store retire` removed.
    """

    format: int
    prefix: str
    staged: bool = False
    # The oldest first.
    releases: tuple[Release, ...] = ()
    id: str = ""
    retired: tuple[str, ...] = ()

    @property
    def baselines(self) -> list[str]:
        return list(dict.fromkeys(b for release in self.releases[::-1] for b in release.baselines))

    @property
    def published_over(self) -> set[str]:
        """The areas of which this one is a test area, whether or not it links into them."""
        return {b for r in self.releases for b in (*r.baselines, *r.unused_baselines)}

    @property
    def views(self) -> dict[str, Release]:
        """The newest release of each published view (merged prefix), by the view's name."""
        return {release.view: release for release in self.releases if release.view}


def read_area(directory: str) -> Area | None:
    hint = "restore it from a snapshot or a backup; until then nothing here is changed"
    return read_record(f"{directory}/{AREA_RECORD}", Area, "area", FORMAT, hint)


def seen_at(directory: str) -> str:
    """Return the path at which users see `directory`, which differs if published with --prefix."""
    area = read_area(directory)
    return area.prefix if area and area.staged else directory


def with_baselines(directories: Iterable[str]) -> list[str]:
    """Return the real paths of the published `directories`, and of those that they build on.

    Raises InputError if one cannot be used.
    """
    found = []
    for directory in directories:
        if not os.path.isdir(directory):
            raise InputError(
                "no-area",
                f"the reference area {directory} is not a directory",
                "mount it, or fix --reference, STORE_REFERENCES or `references` in the settings",
            )
        if kind_of(directory) == "signed cache":
            raise InputError(
                "wrong-kind",
                f"the reference area {directory} is a signed cache",
                "take paths from it with `store pull --from`, or set pull-from",
            )
        area = read_area(directory)
        found += [directory, *filter(os.path.isdir, area.baselines if area else ())]
    return list(dict.fromkeys(map(os.path.realpath, found)))


def view_link(key: str) -> str:
    return f"../{VERSIONS}/{key}"


def current_key(directory: str, view: str) -> str:
    """Return the id of the current version of `view` in the published `directory`, or ''."""
    link = f"{directory}/{VIEWS}/{view}"
    text = os.readlink(link) if os.path.islink(link) else ""
    return text.removeprefix(view_link("")) if text.startswith(view_link("")) else ""


def leftovers(directory: str) -> list[str]:
    work = f"{directory}/{WORK}"
    names = os.listdir(work) if os.path.isdir(work) else []
    return [f"{work}/{name}" for name in names if re.fullmatch("[0-9a-f]{16}", name)]


def missing_parts(directory: str, release: Release) -> Iterator[str]:
    """Yield the location of each store path or view that `release` needs, and that is not there."""
    for root, paths in release.places(directory).items():
        yield from (f"{root}/{p}" for p in paths if not os.path.isdir(f"{root}/{p}/{GENERATED}"))
    if release.view and not os.path.isdir(version := f"{directory}/{VERSIONS}/{release.key}"):
        yield version


def problems(directory: str) -> list[str]:
    """Return a message for each thing that was published in `directory` and is now missing."""
    if not (area := read_area(directory)):
        return []
    found = [f"{part} is missing" for r in area.releases for part in missing_parts(directory, r)]
    found += [
        f"{directory}/{VIEWS}/{view} does not lead to {view_link(release.key)}"
        for view, release in area.views.items()
        if current_key(directory, view) != release.key
    ]
    links = os.listdir(f"{directory}/{VIEWS}") if os.path.isdir(f"{directory}/{VIEWS}") else []
    found += [
        f"{directory}/{VIEWS}/{view} is missing from {AREA_RECORD}; publish it again"
        for view in sorted(links)
        if view not in area.views and current_key(directory, view)
    ]
    return list(dict.fromkeys(found))
