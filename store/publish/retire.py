"""Remove old releases from a published directory, with the store paths that only they use."""

import contextlib
import os
import re
import time
from collections.abc import Iterator, Sequence

import msgspec

from derivations.errors import InputError, suggest
from store.base.detect_directory_kind import AREA_RECORD
from store.base.files_with_format_version import encode_record
from store.base.units import first_few
from store.base.untrusted_directories import is_real_directory
from store.errors import StoreError, refusal
from store.objects.published_area import (
    INSTALL_FILE,
    VERSIONS,
    VIEWS,
    Area,
    Release,
    current_key,
    leftovers,
    read_area,
)
from store.objects.removal.strict_listing_for_gc import names_in
from store.objects.removal.user_changes import foreign_in_path, foreign_in_view
from store.objects.store_path import StorePath, list_paths
from store.objects.store_path_syntax import is_store_path, name_of, version_of
from store.publish.atomic_changes import Editor
from store.publish.destination import Destination
from store.publish.install_script import install_script, installed_script, with_digest
from store.publish.remember_published_areas import (
    areas_below,
    areas_beside,
    forget,
    is_known,
    known_areas,
    lost_releases,
    remember,
)


class Selection(msgspec.Struct, frozen=True):
    """Says what to remove from a published directory: the views or packages `names`, or all.

    With `keep` or `older_than`, only replaced versions of those views, or of all views, go. `keep`
    counts the current version, and `older_than` is the seconds since one was replaced.
    """

    names: Sequence[str] = ()
    keep: int | None = None
    older_than: float | None = None
    everything: bool = False

    @property
    def has_limit(self) -> bool:
        return self.keep is not None or self.older_than is not None


class Retired(msgspec.Struct, frozen=True):
    """What `store retire` removed from the published directory `area`, and its files and bytes."""

    area: str
    releases: list[Release]
    paths: list[str]
    files: int
    size: int


def retire(
    destination: Destination,
    selection: Selection,
    used_by: Sequence[str] = (),
    gone: Sequence[str] = (),
    dry_run: bool = False,
) -> Retired:
    """Remove the selected releases from a published directory, unless another one uses them.

    If one does, it raises StoreError. `used_by` names more published directories to check for that,
    and `gone` some that no longer exist.
    """
    if selection.everything == bool(selection.names or selection.has_limit):
        hint = "name views or packages, give --keep or --older-than, or give --all alone"
        raise InputError("usage", "it is not clear what to retire", hint)
    store = destination.context.store
    forgotten = {*map(os.path.abspath, gone), *map(os.path.realpath, gone)}

    def make_plan(directory: str) -> _Retirement:
        if not read_area(directory):
            # A run that was killed may have removed the record already.
            if is_known(store, destination.directory) and not list_paths(directory):
                return _Retirement(
                    directory, destination.area(directory), Selection(everything=True)
                )
            raise refusal(f"{destination.directory} is no published area", "check the name")
        old = destination.area(directory)
        # A release that the area has lost can be retired too, which ends the warnings about it.
        lost = lost_releases(store, destination.directory, old)
        named = [r for r in lost if any(_has_name(r, name) for name in selection.names)]
        if not selection.has_limit:
            old = msgspec.structs.replace(old, releases=(*named, *old.releases))
        plan = _Retirement(directory, old, selection)
        cvmfs = destination.on_cvmfs(old.prefix)
        top = cvmfs.mount if cvmfs else ""
        for user, is_live in known_areas(store, used_by, forgotten):
            # An area of this same repository that is not there has been retired.
            if is_live or not (top and user.prefix.startswith(f"{top}/")):
                _require_unused(plan, user, is_live)
        if not plan.is_empty:
            near = areas_beside(destination.directory, forgotten)
            if cvmfs and top:
                shown = {cvmfs.root + directory.removeprefix(top) for directory in forgotten}
                near = areas_below(cvmfs.root, shown)
            for user in near:
                _require_unused(plan, user, is_live=True)
        if plan.ends_area and not dry_run:
            remember(store, destination.directory, old)
        return plan

    plan = destination.change(make_plan, dry_run)
    if not dry_run:
        forget(store, forgotten | {destination.directory} if plan.ends_area else forgotten)
        if not plan.ends_area:
            remember(store, destination.directory, plan.area)
    return plan.retired


class _Retirement:
    def __init__(self, directory: str, old: Area, selection: Selection) -> None:
        going = _chosen(directory, old, selection)
        staying = tuple(release for release in old.releases if release not in going)
        retired = tuple(dict.fromkeys((*old.retired, *(release.identity for release in going))))
        self.area = msgspec.structs.replace(old, releases=staying, retired=retired)
        self.ends_area = not staying
        kept = {path for release in staying for path in release.paths}
        # This includes the paths of a publish that was killed before it recorded its release.
        paths = [path for path in list_paths(directory) if path.path not in kept]
        amounts = {path.path: _amounts(path) for path in paths}
        order = sorted(amounts, key=lambda path: -amounts[path][0])
        files, size = (sum(amount[i] for amount in amounts.values()) for i in (1, 2))
        self.retired = Retired(old.prefix, going, order, files, size)

        keys = {os.path.basename(name) for release in staying for name in release.view_names}
        versions = names_in(f"{directory}/{VERSIONS}")
        present = [key for key in versions if re.fullmatch("[0-9a-f]{32}", key)]
        # What to remove. A killed run may have removed some, and left their empty parents.
        self.names = [
            *(f"{VIEWS}/{view}" for view in old.views if view not in self.area.views),
            *(f"{VERSIONS}/{key}" for key in {*present, *(r.key for r in going if r.view)} - keys),
            *order,
            *{path for release in going for path in release.paths} - kept - set(order),
        ]
        _require_views_recorded(directory, old)
        for name in self.names:
            for found in _foreign(directory, name):
                raise StoreError(
                    "in-the-way",
                    f"{old.prefix}/{found} was added or changed since `store publish` wrote there",
                    "nothing was changed; move it away or delete it, then run again",
                )
        remains = self.ends_area and os.path.isdir(directory)
        self.is_empty = not (self.names or going or remains or leftovers(directory))

    def apply(self, editor: Editor) -> None:
        """Remove the published paths, dependants first.

        Their list changes last, so that a rerun can finish.
        """
        # Remove before anything is written, as the disk may be full.
        for name in self.names:
            editor.remove(name)
        if installed_script(editor.directory) is not None:
            if self.area.releases:
                editor.put_file(INSTALL_FILE, with_digest(install_script(self.area)), 0o555)
            else:
                editor.remove(INSTALL_FILE)
        if self.ends_area:
            editor.remove_area()
        else:
            editor.put_file(AREA_RECORD, encode_record(self.area))


def _require_views_recorded(directory: str, area: Area) -> None:
    """Raise StoreError if the published `directory` has a view that its list, `area`, lacks.

    That can happen after a backup is restored.
    """
    recorded = {(release.view, release.key) for release in area.releases}
    for view in names_in(f"{directory}/{VIEWS}"):
        key = current_key(directory, view)
        if key and (view, key) not in recorded and os.path.isdir(f"{directory}/{VERSIONS}/{key}"):
            raise StoreError(
                "outdated-record",
                f"{area.prefix}/{AREA_RECORD} lacks the version that {VIEWS}/{view} leads to, "
                "so it is not known what that uses",
                "nothing was changed; publish that view again, or delete its link",
            )


def _foreign(directory: str, name: str) -> Iterator[str]:
    """Yield the files that someone added or changed at `name` in the published `directory`."""
    location = f"{directory}/{name}"
    if not os.path.lexists(location):
        return
    if not is_store_path(name) and name.startswith(f"{VIEWS}/"):
        if not current_key(directory, name.removeprefix(f"{VIEWS}/")):
            yield name
    elif not is_real_directory(location):
        yield name
    else:
        # A tree that has lost its records must be removable too.
        with contextlib.suppress(StoreError, FileNotFoundError):
            if is_store_path(name):
                found = foreign_in_path(StorePath(directory, name))
            else:
                found = foreign_in_view(location)
            yield from (f"{name}/{below}" for below in found)


def _chosen(directory: str, area: Area, selection: Selection) -> list[Release]:
    for name in selection.names:
        if not any(_has_name(release, name) for release in area.releases):
            known = (release.view or name_of(release.key) for release in area.releases)
            raise InputError(
                "unknown-release",
                f"{area.prefix} has no view or published package named {name}",
                suggest(name, known, "give --all --dry-run, and no name, to list what it has"),
            )
    named = list(area.releases)
    if selection.names:
        named = [r for r in named if any(_has_name(r, name) for name in selection.names)]
    if not selection.has_limit:
        return named
    age = selection.older_than

    def is_due(release: Release) -> bool:
        later = area.releases[area.releases.index(release) + 1 :]
        newer = [other for other in later if other.view == release.view]
        return (
            len(newer) >= max(selection.keep or 1, 1)
            and (not age or time.time() - newer[0].published >= age)
            # After a killed publish, the link may not have moved on yet.
            and current_key(directory, release.view) != release.key
        )

    return [release for release in named if release.view and is_due(release)]


def _has_name(release: Release, name: str) -> bool:
    if release.view:
        return name == release.view
    package = name_of(release.key)
    by_path = f"/{name.rstrip('/')}".endswith(f"/{release.key}")
    return by_path or name in (package, f"{package}@{version_of(release.key)}")


def _amounts(path: StorePath) -> tuple[int, int, int]:
    """Return the numbers of the path's dependencies, files and bytes, or zeros if it is damaged."""
    try:
        return path.manifest.closure_size, path.manifest.files, path.manifest.size
    except StoreError:
        return 0, 0, 0


def _require_unused(plan: _Retirement, user: Area, is_live: bool) -> None:
    retired = plan.retired
    if not is_live and plan.names and retired.area in user.baselines:
        raise StoreError(
            "baseline-in-use",
            f"the area {user.prefix} rests on {retired.area}, and is not there to say what it uses",
            f"nothing was changed; mount it, or if it is gone, add --forget {user.prefix}",
        )
    for release in user.releases:
        if used := set(release.baselines.get(retired.area, ())) & set(plan.names):
            what = first_few(sorted(used, reverse=True), most=1)
            raise StoreError(
                "baseline-in-use",
                f"{release.label} in the area {user.prefix} uses {what} of {retired.area}",
                "nothing was changed; retire that first",
            )
