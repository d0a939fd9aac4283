"""Copy one store path, prepared for the place where it will lie."""

from derivations.file_hashing import file_digest, map_files
from store.base import disk
from store.export.package_init_scripts import profile_files
from store.objects.embedded_prefixes import check_room
from store.objects.generated_trees import lay_out_without_files, set_times
from store.objects.hard_link_pool import is_untouched, mode_of
from store.objects.local_store import Store
from store.objects.manifest import Manifest, damaged
from store.objects.relocate import Place, relocate
from store.objects.store_path import StorePath


def require_room(path: StorePath, place: Place) -> None:
    """Raise StoreError if the location `place` is too long to write into the binaries of `path`."""
    check_room(path.path, path.tree, place.site_values(path.manifest))


def copy_path(
    store: Store,
    path: StorePath,
    directory: str,
    place: Place,
    *,
    link: bool = False,
    manifest: Manifest | None = None,
    movable: bool = True,
) -> None:
    """Copy the store path `path` into the new `directory`, relocated to work at `place`.

    Its directories stay writable. With `link`, files are hard links to the store's where that is
    possible. `manifest` is written in the place of the path's own. Unless it is `movable`, its
    SCRAM tool file names that place.
    """
    require_room(path, place)
    lay_out_without_files(path.tree, directory)

    def put(name: str) -> None:
        entry, source = path.tree[name], store.pool.original(path, name)
        untouched = is_untouched(source, entry)
        if not untouched and file_digest(source) != entry.value:
            raise damaged(f"{path.location}/{name}", "it was changed after it was stored")
        if entry.sites or (link and untouched):
            # `relocate` puts a new file in the place of one with sites.
            disk.link_or_copy(source, f"{directory}/{name}")
        else:
            disk.copy_file(source, f"{directory}/{name}", mode_of(entry))

    files = [name for name, entry in path.tree.items() if entry.is_file]
    map_files(put, files, None if link else lambda name: path.tree[name].size)
    references = store.references(path.manifest)
    profiles = profile_files(path, references, place.elsewhere, "" if movable else place.root)
    relocate(directory, manifest or path.manifest, path.tree, references, place, profiles)
    # A build may see these directories, mounted from an area.
    set_times(directory, path.tree)
