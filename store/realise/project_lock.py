"""Write a project's `store.lock`."""

import os

from derivations.errors import InputError
from derivations.project_lock import PROJECT_LOCK_FILE, Change, ProjectLock
from derivations.recipes.project import PROJECT_FILE
from store.base.user_files import change_files
from store.context import Context


def record_project_lock(context: Context) -> None:
    """Add to the project's store.lock the built-in recipes that were used. No entry changes."""
    # A project that is only read, such as a published one, still builds.
    if context.catalogue.used and os.access(context.catalogue.project.directory, os.W_OK):
        path = f"{context.catalogue.project.directory}/{PROJECT_LOCK_FILE}"
        change_files({path: lambda _: ProjectLock(context.catalogue).extended()})


def accept(context: Context) -> list[Change]:
    """Update the project's store.lock to this release's recipes and rules. Return the changes.

    Raises InputError if there is no project.
    """
    if not context.catalogue.project.path:
        hint = "change to the project's directory, or give --project"
        raise InputError("no-project", f"there is no {PROJECT_FILE} here or above", hint)
    lock = ProjectLock(context.catalogue)
    if changes := lock.changes():
        change_files({lock.path: lambda _: ProjectLock(context.catalogue).accepted()})
    return changes
