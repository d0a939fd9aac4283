"""Run `store lock`: write the lock files of recipes, and report what has changed."""

from collections.abc import Collection, Sequence

from store.base.safe_user_file_edits import change_files
from store.context import Context
from store.lock.solve_lock_files import Solved, solve_locks
from store.realise.record_accepted_catalogue import record_project_lock
from store.realise.resolve_names import Request


def lock(
    context: Context,
    request: Request,
    update: Collection[str] = (),
    update_all: bool = False,
    refresh: bool = False,
    dry_run: bool = False,
) -> list[str]:
    """Write lock files for the named recipes, and for dependencies that lack a valid one.

    A locked package keeps its version wherever it can, unless `update` names it or `update_all` is
    set. Those two reach the dependencies too, outside the built-in catalogue. So does `refresh`,
    which reads the indexes even if nothing has changed. Returns the paths of the lock files that
    were solved. After an error, none has changed. A `dry_run` writes none, and returns those whose
    pins would change.
    """
    locks = solve_locks(context, request, update, update_all, refresh)
    if not dry_run:
        change_files({solved.file: solved.replace for solved in locks})
        record_project_lock(context)
    report_changes(context, locks)
    if not locks:
        context.reporter.event(" ".join(request.names), "nothing to lock")
    return [solved.file for solved in locks if solved.changes or not dry_run]


def report_changes(context: Context, locks: Sequence[Solved]) -> None:
    for solved in locks:
        for line in solved.changes or ["no pin has changed"]:
            context.reporter.event(solved.name, line)
