"""Check views, and what exports and published areas hold besides their store paths."""

import os

from derivations.tree import DIRECTORY_ENTRY
from store.base.directory_kinds import VIEW_RECORD, kind_of
from store.errors import StoreError
from store.objects import area
from store.objects.generated import read_tree_record
from store.objects.local import Store
from store.objects.path import StorePath, path_at
from store.objects.path_text import is_store_path
from store.objects.removal.proof import names_in
from store.publish.known_areas import describe_loss, lost_releases
from store.verify.compare_files import Scan


def is_export(folder: str) -> bool:
    return kind_of(folder) in ("export", "view")


def is_tree(folder: str) -> bool:
    return kind_of(folder) in ("export", "view", "area")


def is_catalog_marker(file: str) -> bool:
    return os.path.basename(file) in area.CATALOG_MARKERS and not os.lstat(file).st_size


def scan_tree(scan: Scan, store: Store, folder: str) -> list[StorePath]:
    """Check an export, a view or an area. Returns the store paths that its views lead to."""
    if is_export(folder):
        return scan_view(scan, folder)
    for problem in area.problems(folder):
        scan.note(folder, "", "records", problem)
    if record := area.read_area(folder):
        lag = "; or this CVMFS client lags by some minutes" * folder.startswith("/cvmfs/")
        for release in lost_releases(store, folder, record):
            scan.note(folder, "", "missing", describe_loss(release) + lag)
    versions = f"{folder}/{area.VERSIONS}"
    views = [f"{versions}/{name}" for name in names_in(versions) if not name.startswith(".")]
    return [path for view in views for path in scan_view(scan, view)]


def scan_view(scan: Scan, folder: str, with_base: bool = True) -> list[StorePath]:
    """Compare `folder` with its record, and return the store paths that it leads to."""
    try:
        record = read_tree_record(folder)
    except (StoreError, OSError) as error:
        if isinstance(error, StoreError) and error.reason != "damaged":
            raise
        scan.note(folder, VIEW_RECORD, "records", "it is missing or damaged")
        return []
    held = set(filter(is_store_path, record.locations.values()))
    above = {path.rsplit("/", up)[0] for path in held for up in (1, 2, 3)}

    def allowed(name: str) -> bool:
        return name == VIEW_RECORD or name in held or is_catalog_marker(f"{folder}/{name}")

    scan.folder(folder, record.tree | dict.fromkeys(above, DIRECTORY_ENTRY), allowed=allowed)
    paths = []
    for name, place in record.locations.items():
        if not os.path.isdir(location := os.path.join(folder, place)):
            # From the store's own views, gc may have taken paths.
            if not scan.own:
                scan.note(folder, "", "dependency", f"{place} is missing")
        elif path := path_at(location):
            paths.append(path)
        elif with_base and not is_store_path(name):
            # The baseline's view, to whose directories this one links.
            scan_view(scan, location, with_base=False)
    return paths
