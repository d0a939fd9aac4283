"""Add, list and remove roots: labelled sets of store paths whose closures gc keeps."""

import os
import time
from collections.abc import Iterator, Sequence

import msgspec

from derivations.errors import InputError, suggest
from store.base import disk
from store.base.files_with_format_version import read_if_undamaged, read_record, write_record
from store.base.name_checks import check_label
from store.context import Context
from store.errors import StoreError
from store.objects.local_store import Store
from store.objects.removal.strict_listing_for_gc import (
    is_present,
    names_in,
    shown_in,
    view_locations,
)
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import id_of
from store.realise.resolve_names import Request, existing, owner_of
from store.realise.store_env_symlink import LINKS_DIRECTORY

FORMAT = 1


class Root(msgspec.Struct, frozen=True):
    """A gc root: labelled store paths that gc keeps. `added` is in seconds since 1970."""

    format: int
    label: str
    paths: tuple[str, ...]
    added: int
    # The id of the project whose packages these are, if the label is that project's name.
    project_id: str = ""


def add_roots(context: Context, request: Request, label: str = "") -> list[Root]:
    """Protect the named packages from gc, with a root for each or, with `label`, one for all.

    A root replaces an earlier one of the same label. With no names, the project's packages get one
    root, whose label defaults to the project's name.
    """
    project = context.catalogue.project
    if not request.names:
        if not project.packages:
            raise InputError("usage", "there is nothing to keep", "name a package, or a store path")
        request, label = (
            msgspec.structs.replace(request, names=project.packages),
            label or project.title,
        )
    store, paths = context.store, existing(context, request)
    store.require_writable()
    if label:
        groups = {check_label(label, "a root"): paths}
    else:
        groups = {_own_label(context, path): [path] for path in paths}
    project_id = project.id if label == project.title else ""
    if project_id and (old := read_if_undamaged(_file(store, label), Root, "root", FORMAT)):
        project.require_same(old.project_id, f"the root {label}")
    now = int(time.time())
    roots = [
        Root(FORMAT, name, tuple(dict.fromkeys(path.path for path in group)), now, project_id)
        for name, group in groups.items()
    ]
    for root in roots:
        write_record(_file(store, root.label), root)
    return roots


def _own_label(context: Context, path: StorePath) -> str:
    """Return a gc root's default label: `NAME@VERSION-ID`, after `PROJECT:` for a project's."""
    label, project = f"{path.name}@{os.path.basename(path.path)}", owner_of(context, path.name)
    return f"{project}:{label}" if project else label


def list_roots(context: Context) -> list[Root]:
    """Return all gc roots. Raises StoreError for an unreadable one, so that gc stops."""
    directory = f"{context.store.state}/roots"
    if os.path.islink(directory):
        # A link that leads nowhere, as to a disk that is not mounted, is not "no roots".
        os.stat(directory)
    names = [name for name in names_in(directory) if name.endswith(".json") and name[0] != "."]
    hint = "delete the file, and add the root again"
    roots = []
    for file in (f"{directory}/{name}" for name in names):
        if root := read_record(file, Root, "root", FORMAT, hint):
            roots.append(root)
        elif os.path.islink(file):
            raise StoreError("damaged", f"the root {file} is a link that leads nowhere", hint)
    return roots + list(_environment_roots(context.store))


def _environment_roots(store: Store) -> Iterator[Root]:
    """Yield a root for each project whose `.store-env` leads into this store. It is its label."""
    views = {os.path.basename(view): view for view in view_locations(store.root)}
    for name in names_in(directory := f"{store.state}/{LINKS_DIRECTORY}"):
        link = os.readlink(f"{directory}/{name}")
        if not (is_present(link) and os.path.islink(link)):
            continue
        if view := views.get(os.path.basename(os.readlink(link))):
            shown = shown_in(view)
            yield Root(FORMAT, link, shown.goals, int(os.lstat(link).st_mtime))


def remove_roots(context: Context, names: Sequence[str]) -> list[Root]:
    """Remove the gc roots that `names` mean, and return them.

    A name is a root's label, or a project's name, which means all its roots. A root that was added
    without a label can also be named by NAME, NAME@VERSION or its store path. Raises InputError,
    and removes nothing, if a name matches no root.
    """
    context.store.require_writable()
    every, chosen = list_roots(context), dict[str, Root]()
    roots = [root for root in every if not os.path.isabs(root.label)]
    for name in names:
        if any(root.label == os.path.abspath(name) for root in every):
            raise InputError("usage", f"{name} is a root while it exists", "delete that link")
        labelled = [root for root in roots if name in (root.label, _project_of(root))]
        if not (found := labelled or _of_package(context, roots, name)):
            hint = suggest(name, (root.label for root in roots), "see `store root list`")
            raise InputError("unknown-root", f"there is no root named {name}", hint)
        chosen |= {root.label: root for root in found}
    for label in chosen:
        disk.remove_tree(_file(context.store, label))
    return list(chosen.values())


def _of_package(context: Context, roots: Sequence[Root], name: str) -> list[Root]:
    """Return the gc roots of the package `name`, except those that belong to another project."""
    found = [root for root in roots if _goes_by(root, name)]
    if own := owner_of(context, name.partition("@")[0]):
        return [root for root in found if _project_of(root) in ("", own)]
    if len(projects := sorted({_project_of(root) for root in found} - {""})) > 1:
        problem = f"the projects {' and '.join(projects)} each have a root of their own {name}"
        raise InputError("ambiguous", problem, "give the project's name, or the root's label")
    return found


def _project_of(root: Root) -> str:
    return root.label.rpartition(":")[0]


def _goes_by(root: Root, name: str) -> bool:
    if "@" not in (label := root.label.rpartition(":")[2]):
        return False
    names = (label.partition("@")[0], label.removesuffix(f"-{id_of(label)}"))
    return name in names or f"/{name.rstrip('/')}".endswith(f"/{root.paths[0]}")


def _file(store: Store, label: str) -> str:
    return f"{store.state}/roots/{label}.json"
