"""Export packages with their dependencies and a merged prefix, as a directory, archive or image."""

from collections.abc import Callable, Sequence

import msgspec

from store.context import Context
from store.export.container_image import Image, write_image
from store.export.copy_store_path import copy_path, require_room
from store.export.destination import (
    ARCHIVE_SUFFIX,
    IMAGE_SUFFIX,
    require_replaceable,
    resolve_destination,
    staging,
    taking_turn,
)
from store.export.package_init_scripts import tool_file_warnings
from store.export.plan_top_directory import plan_view
from store.export.relocation import files_with_sites
from store.export.reproducible_tar import write_archive
from store.objects.generated_trees import Node, TreePlan, write_tree
from store.objects.manifest import Manifest, Provenance
from store.objects.relocate import Place
from store.objects.store_path import StorePath, content_conflicts
from store.views.choose_gpu_backend import omissions, split_by_backend


class Export(msgspec.Struct, frozen=True):
    """What `store export` wrote. `sites` are the files that contain the absolute `prefix`.

    Like `paths`, they are relative to the export.
    """

    location: str
    prefix: str
    paths: list[str]
    sites: list[str]
    # An image's, by which a registry knows it.
    digest: str = ""


def export(
    context: Context,
    goals: Sequence[StorePath],
    to: str,
    prefix: str = "",
    link: bool = False,
    check: Callable[[str], None] = require_replaceable,
    base: Sequence[StorePath] = (),
    project: str = "",
) -> Export:
    """Export the packages `goals` to the directory, archive or image `to`, for use at `prefix`.

    With `link`, a directory's files are hard links to the store's. `check(to)` runs before writing,
    and again just before what lies there is replaced. An image takes its shell from `base`.
    `project` names the module. It is written whole or not at all, and replaces an earlier export.
    """
    to, prefix = resolve_destination(context, to, prefix)
    closure, place = context.store.closure(goals), Place(prefix.rstrip("/"))
    lacking = omissions(goals, split_by_backend(goals, closure))
    for text in (*content_conflicts(closure), *lacking, *tool_file_warnings(closure)):
        context.reporter.warn(text)
    for path in closure:
        require_room(path, place)
    plan = plan_view(goals, closure, {path.path: path.path for path in closure}, project)
    packed, digest = to.endswith((ARCHIVE_SUFFIX, IMAGE_SUFFIX)), ""

    def put(path: StorePath, target: str, root: str) -> None:
        context.reporter.step(path.name, "exporting")
        manifest = _timeless(path.manifest) if packed else None
        copy_path(context.store, path, target, Place(root), link=link or packed, manifest=manifest)

    def fill(directory: str) -> None:
        bar.total = len(closure)
        for path in closure:
            put(path, f"{directory}/{path.path}", place.root)
            bar.advance()
        write_tree(directory, _sharing_files(plan, closure, directory), link=True)

    with taking_turn(context, to), staging(to) as new, context.reporter.bar("export") as bar:
        check(to)
        if to.endswith(IMAGE_SUFFIX):
            backends = list(split_by_backend(goals, closure))
            image = Image(goals, closure, context.store.closure(base), plan, prefix, backends)
            with open(new, "xb") as file:
                digest = write_image(context, image, put, file)
        elif packed:
            with context.store.scratch() as scratch, open(new, "xb") as file:
                fill(scratch)
                write_archive(scratch, file, context.settings.jobs)
        else:
            fill(new)
        check(to)
    sites = files_with_sites(closure, plan)
    return Export(to, prefix, [path.path for path in closure], sites, digest)


def _sharing_files(plan: TreePlan, closure: Sequence[StorePath], directory: str) -> TreePlan:
    """Return `plan`, changed to take files from the export in `directory` and not from the store.

    They can then be hard-linked.
    """
    copies = {path.location: f"{directory}/{path.path}" for path in closure}

    def copy_of(file: str) -> str:
        location = file
        while location not in copies:
            location = location.rpartition("/")[0]
        return copies[location] + file[len(location) :]

    return {
        name: Node(entry, copy_of(content) if isinstance(content, str) else content)
        for name, (entry, content) in plan.items()
    }


def _timeless(manifest: Manifest) -> Manifest:
    """Return `manifest` without the build's times and sizes, so that exports are reproducible."""
    old = manifest.provenance
    return msgspec.structs.replace(
        manifest, provenance=Provenance(old.method, weakened=old.weakened, touched=old.touched)
    )
