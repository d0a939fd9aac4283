"""Write a tree out, and make it a store path for the place where it will lie."""

import os
from collections.abc import Callable, Mapping, Sequence

import msgspec

from derivations.tree import Tree
from store.base.disk import EPOCH, link_or_copy, write_new
from store.objects.manifest import (
    GENERATED,
    MANIFEST_FILE,
    PLACE_FILE,
    TREE_FILE,
    Manifest,
    encode_manifest,
    encode_tree,
)
from store.objects.pool import mode_of
from store.objects.sites import check_room, rewritten
from store.views.launchers import LAUNCH_FILE, package_launch_script


class Place(msgspec.Struct, frozen=True):
    """The root that a store path will lie below, and the references that lie below another.

    `elsewhere` maps a reference's name to its absolute location.
    """

    root: str
    elsewhere: Mapping[str, str] = {}

    def site_values(self, manifest: Manifest) -> dict[str, str]:
        values = {used.name: f"{self.root}/{used.path}" for used in manifest.references}
        return {
            **values,
            **self.elsewhere,
            manifest.derivation.name: f"{self.root}/{manifest.path}",
        }


def lay_out(
    tree: Tree,
    source_of: Callable[[str], str],
    folder: str,
    put: Callable[[str, str], None] = link_or_copy,
) -> None:
    """Create `folder` with `tree` in it. `put(source, target)` makes each file."""
    os.mkdir(folder)
    for path, entry in tree.items():
        if entry.kind == "dir":
            os.mkdir(f"{folder}/{path}")
        elif entry.kind == "link":
            os.symlink(entry.value, f"{folder}/{path}")
        else:
            put(source_of(path), f"{folder}/{path}")


def lay_out_without_files(tree: Tree, folder: str) -> None:
    """Create `folder` with the folders and links of `tree`."""
    lay_out(tree, str, folder, put=lambda source, target: None)


def settle(
    folder: str, manifest: Manifest, tree: Tree, references: Sequence[Manifest], place: Place
) -> None:
    """Rewrite the sites of the placeholder-form `tree` in `folder`, and add the generated files.

    `references` are the manifests of its run-time closure.
    """
    values = place.site_values(manifest)
    check_room(manifest.path, tree, values)
    os.makedirs(f"{folder}/{GENERATED}/deps")
    for path, entry in tree.items():
        if entry.sites:
            spare = f"{folder}/{GENERATED}/rewritten"
            with open(spare, "xb") as file:
                file.writelines(rewritten(f"{folder}/{path}", entry, values))
            os.chmod(spare, mode_of(entry))
            os.utime(spare, (EPOCH, EPOCH))
            os.replace(spare, f"{folder}/{path}")
    for name, content in generated_files(manifest, tree, references, place).items():
        if isinstance(content, str):
            os.symlink(content, f"{folder}/{name}")
        else:
            write_new(f"{folder}/{name}", content)
    write_new(f"{folder}/{TREE_FILE}", encode_tree(tree))
    write_new(f"{folder}/{MANIFEST_FILE}", encode_manifest(manifest))


def generated_files(
    manifest: Manifest, tree: Tree, references: Sequence[Manifest], place: Place
) -> dict[str, bytes | str]:
    """What `settle` adds beside the manifest and the listing: a file's bytes, or a link's text."""
    values = place.site_values(manifest)
    used = sorted({site.package for entry in tree.values() for site in entry.sites})
    return {
        PLACE_FILE: msgspec.msgpack.encode({name: os.fsencode(values[name]) for name in used}),
        LAUNCH_FILE: package_launch_script(manifest, references),
        **dependency_links(manifest, place.elsewhere),
    }


def dependency_links(manifest: Manifest, elsewhere: Mapping[str, str]) -> dict[str, str]:
    """The text of each link in `.store/deps`, which lies six folders below the root."""
    return {
        f"{GENERATED}/deps/{used.name}": elsewhere.get(used.name) or "../" * 6 + used.path
        for used in manifest.references
    }


def freeze(folder: str, tree: Tree) -> None:
    """Make the folders below `folder` read-only, and give them and the links a fixed time.

    `folder` itself is left: only root can move a folder that is read-only.
    """
    for path, entry in tree.items():
        if not entry.is_file:
            os.utime(f"{folder}/{path}", (EPOCH, EPOCH), follow_symlinks=False)
            if entry.kind == "dir":
                os.chmod(f"{folder}/{path}", 0o555)
    for generated in (f"{folder}/{GENERATED}/deps", f"{folder}/{GENERATED}"):
        if os.path.isdir(generated) and not os.path.islink(generated):
            os.chmod(generated, 0o555)
