"""Work out what `store publish` must write to its destination, and write it in a safe order."""

import itertools
import os
import time
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import msgspec

from derivations import canonical
from derivations.derivation import Step
from store.base import disk
from store.base.detect_directory_kind import AREA_RECORD, VIEW_RECORD
from store.base.files_with_format_version import encode_record
from store.base.units import size_text
from store.context import Context
from store.errors import StoreError
from store.export.copy_store_path import copy_path, require_room
from store.export.plan_top_directory import plan_view
from store.objects.generated_trees import (
    TreePlan,
    TreeRecord,
    listing,
    read_tree_record,
    write_tree,
    writer,
)
from store.objects.published_area import (
    CATALOG,
    INSTALL_FILE,
    VERSIONS,
    VIEWS,
    Area,
    Release,
    current_key,
    leftovers,
    view_link,
)
from store.objects.relocate import Place, with_relocated_twins
from store.objects.removal.user_changes import foreign_in_view
from store.objects.store_path import StorePath, content_conflicts
from store.publish.atomic_changes import Editor
from store.publish.destination import Destination, check_prefix
from store.publish.install_script import install_script, installed_script, with_digest
from store.publish.link_view_to_baseline import (
    SAME_AREA,
    BaseView,
    base_of,
    choose_base,
    over_base,
    under_pins,
)
from store.publish.remember_published_areas import remember
from store.publish.report import packages_of
from store.publish.reuse_published_paths import (
    Placed,
    baselines_for,
    in_the_way,
    needs,
    place,
    prefixes_under,
)

# Part of each view's key; raise it to have views that are already published written anew.
_VIEW_LAYOUT = 2


class Wanted(msgspec.Struct, frozen=True):
    """What to publish: the requested packages (`goals`), build `tools`, and their dependencies.

    If `view` is not empty, `goals` are also merged into one prefix of that name. `steps` are the
    planned builds of the packages that have recipes, used to check their sources for private files.
    """

    goals: Sequence[StorePath]
    view: str = ""
    tools: Sequence[StorePath] = ()
    steps: Sequence[Step] = ()
    # What the view's module is called, in place of the first goal's name.
    project: str = ""


class Plan:
    """The changes that publishing `wanted` makes to `destination`, which is read at `directory`.

    Creating it writes nothing. `layouts` caches the planned views, for a second plan to use.
    """

    ends_area = False

    def __init__(
        self, destination: Destination, directory: str, wanted: Wanted, layouts: dict[str, TreePlan]
    ) -> None:
        self._context: Context = destination.context
        self._wanted = wanted
        self._layouts = layouts
        self.directory = directory
        self.old = destination.area(directory)
        self.prefix = self.old.prefix
        self.on_cvmfs = destination.on_cvmfs(self.prefix)
        store = self._context.store
        baselines = baselines_for(store, destination.directory, self.old)
        self._areas = {self.prefix: directory} | baselines
        self._published_over = prefixes_under(baselines.values())
        self._ours = store.closure([*wanted.tools, *wanted.goals])
        self.placed = place(self._ours, self.prefix, self._areas)
        self.new = [copy for copy in self.placed.values() if copy.new]
        self.packages = packages_of(self.placed.values(), self.old, wanted.view, self._areas)
        for copy in self.new:
            require_room(copy.path, self.place_of(copy))
        # The views to write, by where they will lie. One comes after the one that it links to.
        self.views: dict[str, TreePlan] = {}
        shared = self._plan_missing_views()
        if SAME_AREA in shared:
            shared = {self.prefix: shared[SAME_AREA]}
        self.area = self._with_releases(shared)
        for baseline in self.area.baselines:
            check_prefix(baseline)
        self.files = self._changed_files()
        link, current = f"{VIEWS}/{wanted.view}", current_key(directory, wanted.view)
        self._switches_view = bool(wanted.view) and current != self.key
        if wanted.view and not current and os.path.lexists(f"{directory}/{link}"):
            raise in_the_way(f"{self.prefix}/{link}")

    @property
    def is_empty(self) -> bool:
        return not (
            self.new or self.views or self.files or self._switches_view or leftovers(self.directory)
        )

    @cached_property
    def key(self) -> str:
        members = _identities(self.in_view)
        goals = [goal.path for goal in self._wanted.goals]
        named = [self._wanted.project] if self._wanted.project else []
        return canonical.digest("published view", [_VIEW_LAYOUT, goals, members, *named])

    @cached_property
    def in_view(self) -> list[Placed]:
        return [self.placed[path.path] for path in self._context.store.closure(self._wanted.goals)]

    def place_of(self, copy: Placed) -> Place:
        used = (self.placed[reference.path] for reference in copy.path.manifest.references)
        return Place(self.prefix, {u.path.name: u.location for u in used if u.area != self.prefix})

    def conflicts(self) -> list[str]:
        return content_conflicts([copy.path for copy in self.placed.values()]) + [
            f"{self.placed[path.path].location} has other content than ours, and stays as it is"
            for path in self._ours
            if self.placed[path.path].path.manifest.content != path.manifest.content
        ]

    def apply(self, editor: Editor) -> None:
        """Write the planned files, dependencies first, so that what is published always works."""
        if self.area.baselines:
            remember(self._context.store, editor.directory, self.old)
        if not os.path.exists(f"{editor.directory}/{AREA_RECORD}"):
            # No path may lie here before the record says which prefix it was written for.
            editor.put_file(AREA_RECORD, encode_record(self.old))
        with self._context.reporter.bar("publish", len(self.new)) as bar:
            for copy in self.new:
                size = size_text(copy.path.manifest.size)
                self._context.reporter.step(copy.path.name, f"publishing ({size})")
                editor.put(copy.path.path, partial(self._write_path, copy))
                bar.advance()
        for name, layout in self.views.items():
            editor.put(name, partial(self._write_view, layout))
        for name, data in self.files.items():
            editor.put_file(name, data, 0o555 if name == INSTALL_FILE else 0o444)
        if self._switches_view:
            editor.put(f"{VIEWS}/{self._wanted.view}", partial(os.symlink, view_link(self.key)))

    def _write_path(self, copy: Placed, directory: str) -> None:
        self._context.stop_if_cancelled()
        with self._context.store.keeping_pool():
            copy_path(self._context.store, copy.path, directory, self.place_of(copy), movable=False)
        _add_catalog_marker(directory)

    def _write_view(self, layout: TreePlan, directory: str) -> None:
        places = {copy.path: self.place_of(copy) for copy in self.new}
        write_tree(directory, with_relocated_twins(layout, places))
        _add_catalog_marker(directory)

    def _with_releases(self, shared: Mapping[str, tuple[str, ...]]) -> Area:
        wanted, releases = self._wanted, list(self.old.releases)
        groups = {self.key: wanted.goals} if wanted.view else {r.path: [r] for r in wanted.goals}
        for key, goals in groups.items():
            used = _joined(needs(self.placed, [*wanted.tools, *goals], self._areas), shared)
            # A slow clock must not make the version that this one replaces look old.
            published = max([int(time.time()), *(release.published for release in releases)])
            at, unused = len(releases), tuple(sorted(self._published_over - used.keys()))
            if old := next((r for r in releases if (r.view, r.key) == (wanted.view, key)), None):
                used, unused = _joined(old.places(self.prefix), used), old.unused_baselines
                # Going back to an earlier version makes it the newest again.
                if not old.view or self.old.views[old.view] is old:
                    published, at = old.published, releases.index(old)
                releases.remove(old)
            paths = used.pop(self.prefix, ())
            release = Release(key, published, paths, wanted.view, used, unused_baselines=unused)
            releases.insert(at, release)
        back = {release.identity for release in releases}
        retired = tuple(identity for identity in self.old.retired if identity not in back)
        return msgspec.structs.replace(self.old, releases=tuple(releases), retired=retired)

    def _plan_missing_views(self) -> dict[str, tuple[str, ...]]:
        """Fill `views`. Return the view that the published one links to, as `base_of` does."""
        wanted, name = self._wanted, f"{VERSIONS}/{self.key}"
        if not wanted.view:
            return {}
        if os.path.isdir(f"{self.directory}/{name}"):
            locations = intact_view(self.directory, self.prefix, wanted.view, self.key).locations
            return base_of(locations)
        base = choose_base(self.in_view, self.prefix, self._areas) or self._view_under_pins()
        goals = [self.placed[goal.path].path for goal in wanted.goals]
        self.views[name] = whole = self._whole_view(self.key, goals, self.in_view, wanted.project)
        if not base:
            return {}
        locations = self._locations(self.in_view)
        self.views[name] = over_base(base, whole, goals, self.in_view, locations, wanted.project)
        return {base.area: (base.name,)}

    def _view_under_pins(self) -> BaseView | None:
        """Return a view of the packages that need none of a project's pins, if there are pins."""
        paths = under_pins([copy.path for copy in self.in_view])
        if len(paths) == len(self.in_view):
            return None
        needed = {used.path for path in paths for used in path.manifest.references}
        goals = sorted((path for path in paths if path.path not in needed), key=lambda p: p.path)
        members = [self.placed[path.path] for path in self._context.store.closure(goals)]
        key = canonical.digest("published base view", [writer(), _identities(members)])
        name = f"{VERSIONS}/{key}"
        if os.path.isdir(f"{self.directory}/{name}"):
            record = intact_view(self.directory, self.prefix, self._wanted.view, key)
            return BaseView(SAME_AREA, name, record.tree)
        self.views[name] = layout = self._whole_view(key, goals, members)
        return BaseView(
            SAME_AREA, name, listing({n: layout[n] for n in layout if n != VIEW_RECORD})
        )

    def _whole_view(
        self, key: str, goals: Sequence[StorePath], members: Sequence[Placed], project: str = ""
    ) -> TreePlan:
        if key not in self._layouts:
            paths, locations = [copy.path for copy in members], self._locations(members)
            self._layouts[key] = plan_view(goals, paths, locations, project=project)
        return self._layouts[key]

    def _locations(self, members: Sequence[Placed]) -> dict[str, str]:
        return {
            c.path.path: f"{SAME_AREA}/{c.path.path}" if c.area == self.prefix else c.location
            for c in members
        }

    def _changed_files(self) -> dict[str, bytes]:
        if (installed := installed_script(self.directory)) is None:
            raise in_the_way(f"{self.prefix}/{INSTALL_FILE}")
        files = {}
        # A marker at the top of a repository would fail the publish.
        if (
            self.on_cvmfs
            and self.on_cvmfs.sub
            and not os.path.lexists(f"{self.directory}/{CATALOG}")
        ):
            files[CATALOG] = b""
        if self.area != self.old:
            files[AREA_RECORD] = encode_record(self.area)
        if (script := install_script(self.area)) != installed:
            files[INSTALL_FILE] = with_digest(script)
        return files


def intact_view(directory: str, prefix: str, view: str, key: str) -> TreeRecord:
    """Return the record of the version `key` of a view. Raises StoreError if it is damaged.

    The area is read at `directory`, and its users see it at `prefix`.
    """
    try:
        record = read_tree_record(version := f"{directory}/{VERSIONS}/{key}")
        missing = (name for name in record.tree if not os.path.lexists(f"{version}/{name}"))
        if not (name := next(itertools.chain(missing, foreign_in_view(version)), "")):
            return record
    except (StoreError, FileNotFoundError):
        name = VIEW_RECORD
    place = f"{prefix}/{VERSIONS}/{key}"
    raise StoreError(
        "damaged",
        f"the view {view} is published, but {place}/{name} is not as it was",
        f"move {place} out of the area, and publish again",
    )


def _joined(*all_places: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    joined: dict[str, tuple[str, ...]] = {}
    for places in all_places:
        for area, paths in places.items():
            joined[area] = tuple(dict.fromkeys((*joined.get(area, ()), *paths)))
    return joined


def _identities(members: Sequence[Placed]) -> list[tuple[str, str, str]]:
    return [(copy.path.path, copy.path.manifest.content, copy.area) for copy in members]


def _add_catalog_marker(directory: str) -> None:
    if not os.path.lexists(f"{directory}/{CATALOG}"):
        disk.write_new(f"{directory}/{CATALOG}", b"")
