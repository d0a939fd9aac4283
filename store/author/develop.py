"""Make a project build a package from the user's own checkout, or stop doing so."""

import os
import shutil
from typing import Any

from derivations.derivation import Step
from derivations.errors import InputError, require_utf8
from derivations.plan.development_checkouts import main_source
from derivations.recipes.project import PROJECT_FILE
from store.author.edit_toml_files import edited
from store.author.init import Written
from store.base import disk, file_locks
from store.base.safe_user_file_edits import change_files
from store.build.unpack_sources import stage_source
from store.context import Context
from store.realise.resolve_names import Request, resolve


def develop(context: Context, name: str, directory: str = "", stop: bool = False) -> Written:
    """Make the project build the package `name` from a checkout in `directory`.

    The choice is written into store.toml, and `stop` removes it. If the directory does not exist,
    the recipe's source is unpacked into it. It defaults to the source itself if that is a
    directory, and else to `checkouts/NAME` in the project. Raises InputError.
    """
    project = context.catalogue.project
    project.require_present()
    if stop and (directory or name not in project.develop):
        problem = "--stop takes no directory" if directory else f"{name} has no checkout"
        raise InputError("usage", problem, f"see [develop] in {project.path}")
    checkout = "" if stop else _checkout(context, name, directory)

    def edit(document: Any) -> None:
        table = document.setdefault("develop", {})
        if stop:
            table.pop(name, None)
        else:
            table[name] = os.path.relpath(checkout, os.path.realpath(project.directory))
        if not table:
            del document["develop"]

    change_files({project.path: edited(project.path, edit)})
    del context.catalogue
    return Written([checkout or project.path])


def _checkout(context: Context, name: str, directory: str) -> str:
    """Return the checkout's absolute path, after unpacking the source there if it is missing."""
    project = context.catalogue.project
    context.catalogue.recipe(name)
    # The recipe's own source is wanted, even if an earlier checkout has gone.
    earlier = project.develop.pop(name, "")
    (step,) = resolve(context, Request([name]))
    assert isinstance(step, Step)
    if (number := main_source(step.recipe)) is None:
        problem = f"{name} has no source that a checkout could replace"
        raise InputError("usage", problem, "name a recipe that is built from source")
    origin = step.sources[number]
    own = origin.source.path if origin.input.kind == "folder" else ""
    checkout = os.path.realpath(
        directory or earlier or own or f"{project.directory}/checkouts/{name}"
    )
    written = os.path.relpath(checkout, os.path.realpath(project.directory))
    require_utf8(written, "the checkout's name", f"rename it, so that {PROJECT_FILE} can name it")
    if not os.path.exists(checkout):
        os.makedirs(os.path.dirname(checkout), exist_ok=True)
        # Each attempt uses the same name, and so removes what a killed one has left.
        parent, base = os.path.split(checkout)
        with (
            context.store.scratch() as scratch,
            file_locks.locked(f"{context.store.own_state}/locks/develop"),
            disk.replacing(checkout, f"{parent}/{disk.PARTIAL}{base}") as partial,
        ):
            disk.remove_tree(partial)
            staged = stage_source(context, step, origin, scratch)
            shutil.copytree(staged, partial, symlinks=True)
            disk.sync_file_system(partial)
        context.reporter.event(name, f"unpacked its source into {checkout}")
    elif not os.path.isdir(checkout):
        raise InputError("missing-source", f"{checkout} is not a directory", "check the path")
    return checkout
