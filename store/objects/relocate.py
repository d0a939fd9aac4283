"""Relocate a built package: rewrite the prefixes in its files, and add its `.store` files."""

import os
from collections.abc import Mapping, Sequence

import msgspec

from derivations.file_tree import Tree
from store.base.disk import read_bytes, replacing, write_chunks, write_new
from store.objects.embedded_prefixes import check_room, rewritten
from store.objects.generated_trees import (
    DIRECTORY,
    PATH_RECORD,
    TreePlan,
    file_node,
    is_twin,
    link_node,
    recorded,
    write_tree,
)
from store.objects.hard_link_pool import mode_of
from store.objects.launch.launcher_script import package_launch_script
from store.objects.launch.python_search_path import virtual_environment
from store.objects.manifest import (
    GENERATED,
    LAUNCH_FILE,
    MANIFEST_FILE,
    PLACE_FILE,
    TREE_FILE,
    Manifest,
    encode_manifest,
    encode_tree,
)
from store.objects.store_path import StorePath
from store.objects.unsafe_path_characters import check_quoting


class Place(msgspec.Struct, frozen=True):
    """Where a store path will lie: below `root`.

    `elsewhere` maps the name of each dependency that is not below `root` to its absolute location.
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


def generated_files(
    directory: str,
    manifest: Manifest,
    tree: Tree,
    references: Sequence[StorePath],
    elsewhere: Mapping[str, str],
) -> TreePlan:
    """Plan a package's `.store` files: links to its dependencies, and what starts its programs.

    The package has the files `tree` in `directory`. `references` are its dependencies, and
    `elsewhere` locates those outside its own root.
    """
    plan = {f"{GENERATED}/deps": DIRECTORY}
    plan[LAUNCH_FILE] = file_node(package_launch_script(manifest, [r.manifest for r in references]))
    plan |= virtual_environment(directory, manifest.derivation.platform, tree, references)
    for used in manifest.references:
        # `deps` lies six directories below the root.
        text = elsewhere.get(used.name) or "../" * 6 + used.path
        plan[f"{GENERATED}/deps/{used.name}"] = link_node(text)
    return plan


def with_relocated_twins(plan: TreePlan, places: Mapping[StorePath, Place]) -> TreePlan:
    """Return the view `plan`, with its twins as they will be once those paths lie at `places`."""
    twins = {name: node for name, node in plan.items() if is_twin(node.entry)}
    for path, place in places.items():
        for name, (entry, file) in twins.items():
            if isinstance(file, str) and file.startswith(f"{path.location}/"):
                original = path.tree[file.removeprefix(f"{path.location}/")]
                chunks = rewritten(file, original, place.site_values(path.manifest))
                twins[name] = file_node(b"".join(chunks), entry.kind)
    return plan | twins


def relocate(
    directory: str,
    manifest: Manifest,
    tree: Tree,
    references: Sequence[StorePath],
    place: Place,
    extra: TreePlan | None = None,
) -> Tree:
    """Rewrite the sandbox prefixes in the package in `directory`, so that it works at `place`.

    Adds the generated files and `extra`, and returns their listing. `references` are the run-time
    closure. Raises StoreError if a file cannot hold the new prefix.
    """
    values = place.site_values(manifest)
    check_room(manifest.path, tree, values)
    plan = generated_files(directory, manifest, tree, references, place.elsewhere) | (extra or {})
    generated = write_tree(directory, recorded(plan, PATH_RECORD))
    for path, entry in tree.items():
        if entry.sites:
            # An import is left as its own installer would leave it.
            if not entry.binary and not manifest.derivation.packages:
                data = read_bytes(f"{directory}/{path}")
                check_quoting(f"{manifest.path}/{path}", entry, data, values)
            file = f"{directory}/{path}"
            with replacing(file) as temporary:
                write_chunks(temporary, rewritten(file, entry, values), mode_of(entry))
    # These three are not in the record: `store-relocate` rewrites one, and they check each other.
    named = sorted({site.package for entry in tree.values() for site in entry.sites})
    places = {name: os.fsencode(values[name]) for name in named}
    write_new(f"{directory}/{PLACE_FILE}", msgspec.msgpack.encode(places))
    write_new(f"{directory}/{TREE_FILE}", encode_tree(tree))
    write_new(f"{directory}/{MANIFEST_FILE}", encode_manifest(manifest))
    return generated
