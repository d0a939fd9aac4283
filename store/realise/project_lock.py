"""Write a project's `store.lock`."""

import os

from derivations.errors import InputError
from derivations.project_lock import BASELINE_FILE, Baseline, Change
from derivations.recipes.project import PROJECT_FILE
from store.base.user_files import change_files
from store.context import Context


def record_baseline(context: Context) -> None:
    """Add the parts of the built-in catalogue that planning has used. Changes no entry."""
    # A project that is only read, such as a published one, still builds.
    if context.catalogue.used and os.access(context.catalogue.project.directory, os.W_OK):
        path = f"{context.catalogue.project.directory}/{BASELINE_FILE}"
        change_files({path: lambda _: Baseline(context.catalogue).extended()})


def accept(context: Context) -> list[Change]:
    """Move the project to this release's catalogue and rules, and return what changed.

    Raises InputError if there is no project.
    """
    if not context.catalogue.project.path:
        hint = "change to the project's directory, or give --project"
        raise InputError("no-project", f"there is no {PROJECT_FILE} here or above", hint)
    baseline = Baseline(context.catalogue)
    if changes := baseline.changes():
        change_files({baseline.path: lambda _: Baseline(context.catalogue).accepted()})
    return changes
