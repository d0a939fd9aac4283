"""List the releases of a view in a published area, and switch the view back to one of them."""

import contextlib
import os
import time
from functools import partial
from itertools import chain

from msgspec.structs import replace

from derivations.errors import InputError, suggest
from store.base.detect_directory_kind import AREA_RECORD
from store.base.files_with_format_version import encode_record
from store.errors import StoreError
from store.history.choose_rollback_release import PastRelease, Rollback, State, choose_rollback
from store.objects.generated_trees import read_tree_record
from store.objects.published_area import (
    INSTALL_FILE,
    VERSIONS,
    VIEWS,
    Area,
    current_key,
    leftovers,
    missing_parts,
    view_link,
)
from store.objects.store_path_syntax import is_store_path
from store.publish.atomic_changes import Editor
from store.publish.destination import Destination
from store.publish.install_script import install_script, installed_script, with_digest
from store.publish.plan import intact_view
from store.publish.reuse_published_paths import in_the_way


def view_releases(directory: str, area: Area, view: str) -> list[PastRelease]:
    """Return the releases of `view` in the published `directory`, oldest first."""
    if view not in area.views:
        known = f"its views are {', '.join(area.views)}" if area.views else "publish with --view"
        problem = f"{area.prefix} has no view named {view}"
        raise InputError("unknown-release", problem, suggest(view, area.views, known))
    found, current = [], current_key(directory, view)
    releases = [release for release in area.releases if release.view == view]
    paths = {
        r.key: list(filter(is_store_path, chain(*r.places(directory).values()))) for r in releases
    }
    in_use = set(paths.get(current, ()))
    for release in releases:
        state: State = "withdrawn" if release.withdrawn else "earlier"
        goals: tuple[str, ...] = ()
        # A rollback reports a damaged view. The other releases must still be listed.
        with contextlib.suppress(StoreError, FileNotFoundError):
            goals = read_tree_record(f"{directory}/{VERSIONS}/{release.key}").roots
        state = "current" if release.key == current else state
        differs = tuple(path for path in paths[release.key] if path not in in_use)
        found.append(
            PastRelease(release.key, release.published, state, goals, release.withdrawn, differs)
        )
    return found


def roll_back_view(destination: Destination, view: str, to: str, dry_run: bool) -> Rollback:
    return destination.change(partial(_Switch, destination, view, to), dry_run).rollback


class _Switch:
    """The change that a rollback makes to the area at `directory`. Creating it writes nothing."""

    ends_area = False

    def __init__(self, destination: Destination, view: str, to: str, directory: str) -> None:
        old = destination.area(directory)
        self.rollback = choose_rollback(view, view_releases(directory, old, view), to)
        self._view, self._key = view, self.rollback.release.id
        target = next(r for r in old.releases if (r.view, r.key) == (view, self._key))
        for missing in missing_parts(directory, target):
            problem = f"{target.label} cannot be used again, as {missing} is missing"
            raise StoreError("damaged", problem, "publish it again, or name another with --to")
        intact_view(directory, old.prefix, view, self._key)
        current, link = current_key(directory, view), f"{VIEWS}/{view}"
        if not current and os.path.lexists(f"{directory}/{link}"):
            raise in_the_way(f"{old.prefix}/{link}")
        if installed_script(directory) is None:
            raise in_the_way(f"{old.prefix}/{INSTALL_FILE}")
        self._area = old
        if target is not (last := old.views[view]):
            left = {(view, release.id) for release in self.rollback.withdrawn}
            releases = [
                replace(r, withdrawn=True) if (r.view, r.key) in left else r for r in old.releases
            ]
            # Not at the very end, where it would become the view that install.sh loads by default.
            again = replace(
                target, published=max(int(time.time()), last.published), withdrawn=False
            )
            releases.insert(old.releases.index(last) + 1, again)
            del releases[old.releases.index(target)]
            self._area = replace(old, releases=tuple(releases))
        self.is_empty = self._area == old and current == self._key and not leftovers(directory)

    def apply(self, editor: Editor) -> None:
        # The record comes last. Until it has changed, a rerun chooses the same release.
        editor.put(f"{VIEWS}/{self._view}", partial(os.symlink, view_link(self._key)))
        editor.put_file(INSTALL_FILE, with_digest(install_script(self._area)), 0o555)
        editor.put_file(AREA_RECORD, encode_record(self._area))
