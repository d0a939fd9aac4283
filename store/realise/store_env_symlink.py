"""Keep `.store-env`, the link from a project's directory to its present environment."""

import contextlib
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
from store.views.run_environment import host_closure, linked_view

# In a store's `.store`, links to the `.store-env` of each project, by which gc finds them.
LINKS_DIRECTORY = "environments"


def follow_project(context: Context, request: Request, paths: Sequence[StorePath]) -> None:
    """Move `.store-env` if the realised `paths` are the project's."""
    if is_project_as_written(context, request):
        move_environment_link(context, host_closure(context.store, paths, os.environ))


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
    _point(f"{store.state}/{LINKS_DIRECTORY}/{canonical.digest('environment', link)}", link)
    if _point(link, linked_view(store, closure)):
        _hide_from_git(directory)
    return link


def ignoring_link(before: bytes | None) -> bytes | None:
    """Return the text of a .gitignore file with a line for `.store-env`, or None if it has one."""
    line, before = ENVIRONMENT_LINK.encode(), before or b""
    if line in (text.strip(b"/ ") for text in before.splitlines()):
        return None
    return before + (b"\n" if before and not before.endswith(b"\n") else b"") + line + b"\n"


def _point(link: str, target: str) -> bool:
    """Make `link` lead to `target`, in one step. Return whether it has changed."""
    with contextlib.suppress(FileNotFoundError):
        if os.readlink(link) == target:
            return False
    os.makedirs(os.path.dirname(link), exist_ok=True)
    with disk.replacing(link, f"{link}-{os.urandom(8).hex()}") as new:
        os.symlink(target, new)
    return True


def _hide_from_git(directory: str) -> None:
    """Have git ignore the link. A change to .gitignore would change the project's own sources."""
    while not os.path.lexists(f"{directory}/.git"):
        if directory == (directory := os.path.dirname(directory)):
            return
    _, git = git_directories(directory)
    if os.path.isfile(f"{git}/HEAD") and os.access(git, os.W_OK):
        change_files({f"{git}/info/exclude": ignoring_link})
