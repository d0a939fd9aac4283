"""Make a published view small, by linking to the directories that it shares with another view.

A view merges packages into one prefix. The other view lies in a baseline: another published
directory (area) on which this one builds. Or it lies in the same area, and holds what needs none of
a project's pins, so that all releases which differ only in their pins share it. The result shows
the same names and bytes as a whole view would.
"""

import contextlib
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from derivations.file_tree import Entry, Tree
from derivations.graph_walk import nearest_first
from derivations.recipes.project_pin_tables import ONE_PIN
from store.base.detect_directory_kind import VIEW_RECORD
from store.base.disk import read_head
from store.errors import StoreError
from store.objects.generated_trees import (
    DIRECTORY,
    Node,
    TreePlan,
    file_node,
    is_twin,
    link_node,
    listing,
    read_tree_record,
    recorded,
)
from store.objects.launch.python_search_path import startup_hook_files
from store.objects.manifest import GENERATED
from store.objects.published_area import VERSIONS, read_area
from store.objects.store_path import StorePath, resting_on
from store.publish.reuse_published_paths import Placed
from store.views.choose_gpu_backend import split_by_backend

# A view's own area, as that view sees it.
SAME_AREA = "../.."


class BaseView(NamedTuple):
    """A published view (merged prefix) that a newer view links into, to save space.

    It lies at `name` below `area`, the published directory on which the newer one builds. That may
    be `SAME_AREA`.
    """

    area: str
    name: str
    tree: Tree

    @property
    def location(self) -> str:
        return f"{self.area}/{self.name}"


def choose_base(members: Sequence[Placed], own: str, areas: Mapping[str, str]) -> BaseView | None:
    """Return the published view (merged prefix) that shares most files with the packages `members`.

    Views in `own`, the directory being published to, do not count. `areas` maps the path at which
    users see each published directory to the directory where we read it.
    """
    wanted = {member.location: member.path.manifest.files for member in members}
    candidates = []
    for area in dict.fromkeys(member.area for member in members if member.area != own):
        directory = areas.get(area, area)
        if not (record := read_area(directory)):
            continue
        for name in (name for release in record.views.values() for name in release.view_names):
            with contextlib.suppress(StoreError, OSError):
                view = read_tree_record(f"{directory}/{name}")
                held = {_absolute(f"{area}/{name}", place) for place in view.locations.values()}
                common = sum(wanted.get(location, 0) for location in held)
                if common and not base_of(view.locations):
                    candidates.append(((common, -len(held)), BaseView(area, name, view.tree)))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def under_pins(closure: Sequence[StorePath]) -> list[StorePath]:
    """Return the packages of `closure` that are not a project's pins and need none of them."""
    pins = [path.path for path in closure if path.name.startswith(ONE_PIN)]
    above = resting_on(closure, pins)
    return [path for path in closure if path.path not in above]


def base_of(locations: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """Return `{published directory: (view,)}` for the view that another one links into, or `{}`.

    `locations` is the table of link targets from that other view's metadata.
    """
    names = (name for name in locations if name.startswith(f"{VERSIONS}/"))
    return {locations[name].removesuffix(f"/{name}"): (name,) for name in names}


def over_base(
    base: BaseView,
    whole: TreePlan,
    goals: Sequence[StorePath],
    members: Sequence[Placed],
    locations: Mapping[str, str],
    project: str,
) -> TreePlan:
    """Shrink the planned view `whole`: link to each directory that the published view `base` has.

    `goals` are the packages asked for, `members` their closure, and `locations` where each lies.
    """
    backends = list(split_by_backend(goals, [member.path for member in members]))
    plan = {name: node for name, node in whole.items() if name != VIEW_RECORD}
    plan = _with_shared_directories(base, plan, members, backends)
    locations = {**locations, base.name: base.location}
    return recorded(plan, VIEW_RECORD, [goal.path for goal in goals], backends, locations, project)


def _with_shared_directories(
    base: BaseView, plan: TreePlan, members: Sequence[Placed], backends: Sequence[str]
) -> TreePlan:
    tree = listing(plan)
    prefixes = [p for b in backends if tree[p := f"{GENERATED}/{b}"].kind == "dir"]
    theirs = base.tree
    if base.area != SAME_AREA:
        theirs = {name: _with_absolute_link(name, e, base.location) for name, e in theirs.items()}
    changed = {name for name in {*tree, *theirs} if tree.get(name) != theirs.get(name)}
    # A view's own files, such as its programs, find their tree by where they really lie.
    files = {name for name, entry in tree.items() if entry.is_file}
    hook = startup_hook_files(members[-1].path.platform)
    files -= {f"{prefix}/{name}" for prefix in prefixes for name in hook}
    if _adds_plugins(changed, prefixes, members, base):
        libraries = {name for name in tree if ".so" in posixpath.basename(name)}
        own = _with_dependants(tree, changed | files | libraries)
    else:
        # A script would start the baseline's Python. An ELF program needs only what is unchanged.
        own = _with_dependants(tree, changed | {n for n in files if not _is_elf_copy(plan[n])})
        own |= {above for name in files for above in _parents(name)}
    links = {
        name: posixpath.join("../" * name.count("/"), base.location, name)
        for name, entry in tree.items()
        if entry.kind == "dir" and name not in own and name not in prefixes
    }
    links |= dict(_links_to_cpu_prefix(tree))
    linked = plan | {name: link_node(text) for name, text in links.items()}
    kept = {n: node for n, node in linked.items() if not any(p in links for p in _parents(n))}
    return _without_standard_library(kept, prefixes, members, base)


def _is_elf_copy(node: Node) -> bool:
    return isinstance(node.content, str) and read_head(node.content, 4) == b"\x7fELF"


def _with_absolute_link(name: str, entry: Entry, view: str) -> Entry:
    """Return `entry`, with an absolute target if it is a link or twin that leads out of `view`."""
    if (entry.kind == "link" or is_twin(entry)) and _target(name, entry).startswith("../"):
        return Entry(entry.kind, _absolute(view, _target(name, entry)), entry.size)
    return entry


def _with_dependants(tree: Tree, own: set[str]) -> set[str]:
    """Return the names `own`, their parent directories, and the links in `tree` to any of those."""
    links_to = defaultdict(list)
    for name, entry in tree.items():
        if entry.kind == "link" and entry.value[0] != "/":
            if (target := _target(name, entry)).startswith("../"):
                continue
            # It may lead through another link.
            known = (n for n in (target, *_parents(target)) if n in tree or n in own)
            links_to[next(known, ".")].append(name)
    return set(nearest_first([".", *own], lambda name: [*_parents(name), *links_to[name]]))


def _adds_plugins(
    changed: Iterable[str], prefixes: Sequence[str], members: Sequence[Placed], base: BaseView
) -> bool:
    """Return whether a `changed` name lies in a directory of an unchanged package, like a plugin.

    That package's libraries cannot be shared then, as they would find the baseline's plugins.
    """
    python = tuple(f"{directory}/" for directory in members[-1].path.platform.python_dirs)
    names = (n.removeprefix(f"{p}/") for n in changed for p in prefixes if n.startswith(f"{p}/"))
    directories = {posixpath.dirname(name) for name in names if not name.startswith(python)}
    directories = {f for f in directories if "/" in f and not f.endswith(("/pkgconfig", "/cmake"))}
    unchanged = [member.path for member in members if member.area == base.area]
    if base.area == SAME_AREA:
        unchanged = under_pins([member.path for member in members])
    return any(directory in path.tree for directory in directories for path in unchanged)


def _links_to_cpu_prefix(tree: Tree) -> Iterator[tuple[str, str]]:
    """Yield (name, link target) for each top directory of a view that only repeats the CPU's."""
    others = {name.partition("/")[0] for name in tree if "/scram_" in name}
    others |= {"bin", GENERATED, "modulefiles"}
    for name in (n for n, entry in tree.items() if entry.kind == "dir" and "/" not in n):
        if name not in others and (target := f"{GENERATED}/cpu/{name}") in tree:
            yield name, target


def _without_standard_library(
    plan: TreePlan, prefixes: Sequence[str], members: Sequence[Placed], base: BaseView
) -> TreePlan:
    """Make each prefix whose site-packages differ a virtual environment of the baseline's Python.

    A platform with its own loader has no Python that runs outside a view.
    """
    python = next((m for m in members if "bin/python3" in m.path.tree), None)
    if python is None or python.area != base.area or python.path.platform.loader:
        return plan
    site_packages = python.path.platform.site_packages
    if not (tops := [p for p in prefixes if plan.get(f"{p}/{site_packages}") == DIRECTORY]):
        return plan
    library = [n for n in python.path.tree if n.startswith(f"{posixpath.dirname(site_packages)}/")]
    library = [n for n in library if not f"{n}/".startswith(f"{site_packages}/")]
    # The top has them too, where a program that embeds Python finds the launcher on PATH.
    tops = ["", *(f"{top}/" for top in tops)]
    dropped = {top + name for top in tops for name in library}
    text = f"home = {python.location}/bin\ninclude-system-site-packages = true\n"
    kept = {name: node for name, node in plan.items() if name not in dropped}
    return kept | {f"{top}pyvenv.cfg": file_node(text.encode()) for top in tops}


def _parents(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name


def _target(name: str, link: Entry) -> str:
    return _absolute(posixpath.dirname(name), link.value)


def _absolute(directory: str, text: str) -> str:
    return posixpath.normpath(posixpath.join(directory, text))
