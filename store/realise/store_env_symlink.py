"""Keep `.store-env`, the link from a project's directory to its present environment."""

import contextlib
import glob
import os
from collections.abc import Sequence

from derivations import canonical
from derivations.sources.git_ignore import ENVIRONMENT_LINK
from derivations.sources.git_index import git_directories
from store.base import disk
from store.base.safe_user_file_edits import change_files
from store.context import Context
from store.objects.store_path import StorePath
from store.realise.resolve_names import Request, with_projects_expanded
from store.views.remember_current_view import is_current, remember_current

# In a store's `.store`, links to the `.store-env` of each project, by which gc finds them.
LINKS_DIRECTORY = "environments"


def follow_project(context: Context, paths: Sequence[StorePath]) -> None:
    """Move `.store-env` to the environment of `paths`, which are the project's packages."""
    from store.views.choose_gpu_backend import has_variants
    from store.views.run_environment import host_closure

    store = context.store
    closure = host_closure(store, paths, os.environ)
    # Among variants, the host's GPU and driver choose, and they may change at any time.
    suits_any_host = closure == store.closure(paths) and not has_variants(closure)
    if move_environment_link(context, closure) and suits_any_host:
        remember_current(store, _view_of(context, closure), paths, closure)


def keep_if_current(context: Context, paths: Sequence[StorePath]) -> bool:
    """Return whether `.store-env` is known to lead where `follow_project` would point it."""
    link = f"{context.catalogue.project.directory}/{ENVIRONMENT_LINK}"
    try:
        view = os.readlink(link)
    except OSError:
        return False
    return _leads_to(_link_for_gc(context, link), link) and is_current(context.store, view, paths)


def is_project_as_written(context: Context, request: Request) -> bool:
    """Return whether `request` means the project's packages, with nothing that changes them."""
    project = context.catalogue.project
    return (
        project.is_named_by(with_projects_expanded(context, request).names)
        and not (request.overrides or request.stand_ins or context.settings.first_recipes)
        and request.platform in ("", project.platform)
        and not os.environ.get("STORE_BACKEND")
    )


def move_environment_link(context: Context, closure: Sequence[StorePath]) -> str:
    """Point the project's `.store-env` at the merged prefix of `closure`, and return the link.

    Returns "" if the project cannot have such a link, as when it can only be read.
    """
    store, directory = context.store, context.catalogue.project.directory
    if closure[-1].platform.processor != os.uname().machine:
        return ""
    if not (store.writable and os.access(directory, os.W_OK)):
        return ""
    link = f"{directory}/{ENVIRONMENT_LINK}"
    if os.path.lexists(link) and not os.path.islink(link):
        context.reporter.warn(f"{link} is no link, so it is left as it is; move it away")
        return ""
    # gc must know of the link before the link rests on the view.
    _point(_link_for_gc(context, link), link)
    if not _leads_to(link, view := _view_of(context, closure)):
        # First, as a command that is run again after a fault does nothing if the link is right.
        _hide_from_git(directory)
        _point(link, view)
    return link


def ignoring_link(before: bytes | None) -> bytes | None:
    """Return the text of a .gitignore file with a line for `.store-env`, or None if it has one."""
    line, before = ENVIRONMENT_LINK.encode(), before or b""
    if line in (text.strip(b"/ ") for text in before.splitlines()):
        return None
    return before + (b"\n" if before and not before.endswith(b"\n") else b"") + line + b"\n"


def _view_of(context: Context, closure: Sequence[StorePath]) -> str:
    # gc and a `realise` with nothing to do load this module, and merge nothing.
    from store.views.run_environment import linked_view

    return linked_view(context.store, closure)


def _link_for_gc(context: Context, link: str) -> str:
    return f"{context.store.state}/{LINKS_DIRECTORY}/{canonical.digest('environment', link)}"


def _leads_to(link: str, target: str) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return os.readlink(link) == target
    return False


def _point(link: str, target: str) -> None:
    """Make `link` lead to `target`, in one step."""
    while not _leads_to(link, target):
        os.makedirs(os.path.dirname(link), exist_ok=True)
        # A command that was cut off leaves its new link behind. One that still runs tries again.
        for left in glob.glob(f"{glob.escape(link)}-{'[0-9a-f]' * 16}"):
            disk.remove_tree(left)
        os.symlink(target, new := f"{link}-{os.urandom(8).hex()}")
        try:
            with contextlib.suppress(FileNotFoundError):
                os.replace(new, link)
        finally:
            disk.remove_tree(new)


def _hide_from_git(directory: str) -> None:
    """Have git ignore the link. A change to .gitignore would change the project's own sources."""
    while not os.path.lexists(f"{directory}/.git"):
        if directory == (directory := os.path.dirname(directory)):
            return
    _, git = git_directories(directory)
    if os.path.isfile(f"{git}/HEAD") and os.access(git, os.W_OK):
        change_files({f"{git}/info/exclude": ignoring_link})
