"""Let `store run` use the edited Python files of a development checkout without a rebuild.

A store path never changes. So a tree of links mirrors the path and comes first on PYTHON3PATH. In
it, each module that the build only copied is a link into the checkout.
"""

import copy
import os
import posixpath
from collections.abc import Mapping, Sequence

import msgspec

from derivations.derivation import Step, closure
from derivations.errors import Error
from derivations.plan.plan_builds import plan
from store.build.development_build_directory import KeptTree
from store.build.record_source_files import Listing
from store.context import Context
from store.objects.generated_trees import TreePlan, link_node, listing, write_tree
from store.objects.store_path import StorePath
from store.realise.resolve_names import Request, Resolved, with_projects_expanded


def developed(targets: Sequence[Resolved]) -> list[Step]:
    steps = closure([target for target in targets if isinstance(target, Step)], "run")
    return [step for step in steps if step.derivation.develop]


def without_python_edits(
    context: Context, request: Request, targets: list[Resolved]
) -> tuple[list[Resolved], dict[str, Listing]]:
    """Avoid rebuilding a development checkout in which only Python modules were edited.

    Returns the packages `targets`, with each such checkout replaced by its last build, and the
    files that each checkout held when it was built, by the package's name.
    """
    trees = {step.name: (step, KeptTree(context, step)) for step in developed(targets)}
    listings = {name: tree.now for name, (_, tree) in trees.items()}
    states = {
        n: tree.read() for n, (step, tree) in trees.items() if not context.store.acquire(step.path)
    }
    edits = {name: _edited(state.built, listings[name]) for name, state in states.items()}
    digests = {name: states[name].digest for name in states if edits[name]}
    while digests:
        earlier = _planned(context, request, targets, digests)
        paths = {step.name: context.store.acquire(step.path) for step in developed(earlier)}
        usable = {
            name: digest
            for name, digest in digests.items()
            if (path := paths.get(name))
            and edits[name] <= set(live_files(path, states[name].built).values())
        }
        if usable == digests:
            return earlier, listings | {name: states[name].built for name in digests}
        digests = usable
    return targets, listings


def _edited(then: Listing, now: Listing) -> set[str]:
    """Return the files that differ between two listings, if all are Python files that both have."""
    names = {name for name in then.keys() | now.keys() if then.get(name) != now.get(name)}
    fit = all(name.endswith(".py") and name in then and name in now for name in names)
    return names if fit else set()


def _planned(
    context: Context, request: Request, targets: list[Resolved], digests: dict[str, str]
) -> list[Resolved]:
    request = with_projects_expanded(context, request)
    catalogue = copy.copy(context.catalogue)
    catalogue.project = msgspec.structs.replace(catalogue.project, as_built=digests)
    names = [name for name in request.names if "/" not in name]
    try:
        steps = plan(catalogue, names, request.platform, request.overrides, request.stand_ins)
    except Error:
        return targets
    by_name = dict(zip(names, steps, strict=True))
    return [
        by_name[n] if isinstance(t, Step) else t
        for n, t in zip(request.names, targets, strict=True)
    ]


def live_files(path: StorePath, checkout: Listing) -> dict[str, str]:
    """Map each module in `path` that is a copy of exactly one file in `checkout` to that file."""
    by_content: dict[str, list[str]] = {}
    for name, value in checkout.items():
        if name.endswith(".py"):
            by_content.setdefault(value.partition(" ")[2], []).append(name)
    top, live = f"{path.platform.site_packages}/", {}
    for name, entry in path.tree.items():
        if name.startswith(top) and name.endswith(".py") and entry.is_file:
            ending = f"/{name.removeprefix(top)}"
            same = [own for own in by_content.get(entry.value, ()) if f"/{own}".endswith(ending)]
            if len(same) == 1:
                live[name] = same[0]
    return live


def python_paths(
    context: Context, targets: Sequence[Resolved], listings: Mapping[str, Listing]
) -> list[str]:
    """Return PYTHON3PATH directories that load modules straight from development checkouts.

    There is one for each such package in `targets`. `listings` has its files when it was built.
    """
    directories = []
    for step in developed(targets):
        path, tree = context.store.acquire(step.path), KeptTree(context, step)
        if path and (live := live_files(path, listings[step.name])):
            mirror = f"{tree.directory}/live/{step.id}"
            context.store.hold(tree.name)
            if not os.path.isdir(mirror):
                with tree.locked(), context.store.scratch() as scratch:
                    if not os.path.isdir(mirror):
                        _mirror(path, live, tree.origin.source.path, f"{scratch}/new")
                        os.makedirs(os.path.dirname(mirror), exist_ok=True)
                        os.rename(f"{scratch}/new", mirror)
            directories.append(f"{mirror}/{path.platform.site_packages}")
    return directories


def _mirror(path: StorePath, live: Mapping[str, str], checkout: str, mirror: str) -> None:
    """Write at `mirror` a tree of links to the files of the store path `path`.

    The modules in `live` link to their sources in the development `checkout` instead.
    """
    links = {name: link_node(f"{checkout}/{source}") for name, source in live.items()}
    directories = {"", *(name for name, entry in listing(links).items() if entry.kind == "dir")}
    plan: TreePlan = {}
    for directory in directories:
        # Through a link to this directory, Python would write an edit's bytecode into the store.
        for entry in set(os.listdir(f"{path.location}/{directory}")) - {"__pycache__"}:
            if (name := posixpath.join(directory, entry)) not in directories:
                plan[name] = link_node(f"{path.location}/{name}")
    write_tree(mirror, plan | links)
