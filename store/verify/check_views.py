"""Check merged prefixes (views), and the metadata of exports and published directories."""

import os

from derivations.file_tree import DIRECTORY_ENTRY
from store.base.detect_directory_kind import VIEW_RECORD, kind_of
from store.errors import StoreError
from store.objects import published_area
from store.objects.generated_trees import TreeRecord, read_tree_record
from store.objects.local_store import Store
from store.objects.removal.strict_listing_for_gc import names_in
from store.objects.store_path import StorePath, path_at
from store.objects.store_path_syntax import is_store_path
from store.publish.remember_published_areas import describe_loss, lost_releases
from store.verify.compare_files import Scan


def is_export(directory: str) -> bool:
    return kind_of(directory) in ("export", "view")


def is_catalog_marker(file: str) -> bool:
    return os.path.basename(file) in published_area.CATALOG_MARKERS and not os.lstat(file).st_size


def scan_tree(scan: Scan, store: Store, directory: str) -> list[StorePath]:
    """Check the merged prefixes and metadata of the exported or published `directory`.

    Faults are noted in `scan`. Returns the store paths that the prefixes link to.
    """
    if is_export(directory):
        return scan_view(scan, directory)
    for problem in published_area.problems(directory):
        scan.note(directory, "", "records", problem)
    if record := published_area.read_area(directory):
        lag = (
            "; or this CVMFS client lags by some minutes" if directory.startswith("/cvmfs/") else ""
        )
        for release in lost_releases(store, directory, record):
            scan.note(directory, "", "missing", describe_loss(release) + lag)
    versions = f"{directory}/{published_area.VERSIONS}"
    views = [f"{versions}/{name}" for name in names_in(versions) if not name.startswith(".")]
    return [path for view in views for path in scan_view(scan, view)]


def scan_view(scan: Scan, directory: str, with_base: bool = True) -> list[StorePath]:
    """Compare the merged prefix in `directory` with its stored listing, noting faults in `scan`.

    Returns the store paths that it links to.
    """
    try:
        record = read_tree_record(directory)
    except (StoreError, OSError) as error:
        if isinstance(error, StoreError) and error.reason != "damaged":
            raise
        scan.note(directory, VIEW_RECORD, "records", "it is missing or damaged")
        return []
    held = set(filter(is_store_path, record.locations.values()))
    above = {path.rsplit("/", up)[0] for path in held for up in (1, 2, 3)}

    def allowed(name: str) -> bool:
        return name == VIEW_RECORD or name in held or is_catalog_marker(f"{directory}/{name}")

    scan.compare_tree(
        directory, record.tree | dict.fromkeys(above, DIRECTORY_ENTRY), allowed=allowed
    )
    paths = []
    for name, place in record.locations.items():
        if not os.path.isdir(location := os.path.join(directory, place)):
            # In the store's own views that is no damage, as gc may have removed the path.
            if not scan.own:
                scan.note(directory, "", "dependency", f"{place} is missing")
        elif path := path_at(location):
            paths.append(path)
        elif with_base and not is_store_path(name):
            # The baseline's view, to whose directories this one links.
            scan_view(scan, location, with_base=False)
    return paths


def members_of(view: str, record: TreeRecord) -> dict[str, StorePath]:
    """Return the store paths that the merged prefix in the directory `view` links to.

    They are read from its metadata, `record`, and keyed by relative path.
    """
    roots = {
        name: os.path.normpath(os.path.join(view, place)).removesuffix(f"/{name}")
        for name, place in record.locations.items()
        if is_store_path(name)
    }
    return {name: StorePath(root, name) for name, root in roots.items()}
