"""One package in each kind of tree that its programs can be started from."""

from pathlib import Path

from store.publish.destination import Destination
from store.publish.plan import Wanted
from store.publish.publish_closures import publish
from store.views.run_environment import environment_of, host_closure
from tests.support.exports import export_to

KINDS = ("path", "view", "export", "area")


def run_environment(store, paths, inherited):
    """The variables that `store run` gives a command for the store paths `paths`."""
    return environment_of(store, host_closure(store, paths, inherited), inherited)


def tree_of(kind, store, name, folder):
    """The top of a tree whose `bin` has the programs of `name`. An export has been moved."""
    path = store.realise(name)
    if kind == "path":
        return path
    if kind == "export":
        return export_to(store, folder / "first", name, link=True).rename(folder / "moved export")
    with store.context() as context:
        roots = [context.store.acquire(str(path.relative_to(store.root)))]
        if kind == "view":
            return Path(run_environment(context.store, roots, {})["CMAKE_PREFIX_PATH"])
        publish(Destination(context, f"{folder}/area"), Wanted(roots, "now"))
    return folder / "area/views/now"
