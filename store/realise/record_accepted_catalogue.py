"""Write a project's `store.lock`."""

import os

from derivations.accepted_catalogue import PROJECT_LOCK_FILE, Change, ProjectLock
from store.base.safe_user_file_edits import change_files
from store.context import Context


def record_project_lock(context: Context) -> None:
    """Add to the project's store.lock the built-in recipes that were used. No entry changes."""
    if context.catalogue.drafts:
        return
    # A project that is only read, such as a published one, still builds.
    if context.catalogue.used and os.access(context.catalogue.project.directory, os.W_OK):
        path = f"{context.catalogue.project.directory}/{PROJECT_LOCK_FILE}"
        change_files({path: lambda _: ProjectLock(context.catalogue).extended()})


def accept(context: Context) -> list[Change]:
    """Update the project's store.lock to this release's recipes and rules. Return the changes.

    Raises InputError if there is no project.
    """
    context.catalogue.project.require_present()
    lock = ProjectLock(context.catalogue)
    if changes := lock.changes():
        change_files({lock.path: lambda _: ProjectLock(context.catalogue).accepted()})
    return changes
