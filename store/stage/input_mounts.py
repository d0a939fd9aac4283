"""The views that a build sees: real files in placeholder form, with nothing copied.

A view is hard links, and those cannot reach another file system. So the largest entries
that an area holds just as the build must see them are mounted, and the view holds only the rest.
"""

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from derivations.tree import Tree
from sandbox.spec import Bind
from store.base import disk
from store.base.templates import render
from store.objects.generated import Node, TreePlan, file_node, link_node, nested, set_times
from store.objects.local import Store
from store.objects.manifest import GENERATED
from store.objects.path import StorePath
from store.objects.sites import sandbox_prefix
from store.stage.inputs import Inputs
from store.stage.tool_isolation import TOOLS_PREFIX, build_view, tools_view
from store.views.launchers import sandbox_launch_script
from store.views.linked import store_directory
from store.views.merge import Member, View, members
from store.views.view_cache import cached_view

SANDBOX_GENERATED = "/store/generated"
# bubblewrap reads the whole mount table for each mount, and takes 9000 arguments at most.
_MERGED_MOUNTS = 512
_PACKAGE_MOUNTS = 1024
# Below this, a copy costs less than a mount in every build.
_WORTH_A_MOUNT = 1 << 16
_BLOCK = 4096
# As in an area, so that a build sees the same wherever its inputs lie. The mounts are read-only.
_DIRECTORY_MODE = 0o755
Layers = Sequence[Sequence[StorePath]]


def merged_mounts(store: Store, inputs: Inputs, shadowed: dict[str, StorePath]) -> list[Bind]:
    """The merged prefix of a build and, if libraries are `shadowed`, that of its tools alone."""
    generated = store_directory(inputs.visible, sandbox_launch_script(inputs.visible[0].platform))

    def mounts(view_of: Callable[[], View], generated: TreePlan, inside: str) -> list[Bind]:
        key = inside, inputs.named_tools, inputs.visible[0].platform
        return _mounts(store, inputs.layers, key, view_of, generated, _MERGED_MOUNTS, inside)

    found = mounts(partial(tools_view, inputs), generated, TOOLS_PREFIX) if shadowed else []
    if owner := next((p for layer in inputs.layers for p in layer if "bin/cp" in p.tree), None):
        program = f"{TOOLS_PREFIX if shadowed else sandbox_prefix(owner.name)}/bin/cp"
        script = file_node(render("stage", "cp.sh", program=program), "exec")
        generated = generated | {"bin/cp": script}
    return found + mounts(partial(build_view, inputs, shadowed), generated, "/usr")


def package_mounts(store: Store, paths: Sequence[StorePath]) -> list[Bind]:
    """Each of `paths` alone, at its sandbox prefix."""
    budgets = share_mounts([path for path in paths if path.root != store.linked_root])
    generated = {GENERATED: link_node(SANDBOX_GENERATED)}

    def mounts(path: StorePath) -> list[Bind]:
        # Only a link at the top brings a dependency's files into the view.
        tops = (entry for name, entry in path.tree.items() if "/" not in name)
        closure = store.closure([path]) if any(e.kind == "link" for e in tops) else [path]
        view_of = partial(members, path, {member.name: member for member in closure})
        budget = budgets.get(path.path, 0)
        # The padding lies in the view, which halves the mount table that bubblewrap rereads.
        inside, padding = os.path.split(sandbox_prefix(path.name))
        return _mounts(store, [closure], (), view_of, generated, budget, inside, f"/{padding}")

    return [mount for path in paths for mount in mounts(path)]


def share_mounts(paths: Sequence[StorePath]) -> dict[str, int]:
    """Divide the mounts among `paths` by size, in powers of two so that builds share views."""
    weights = {path.path: math.isqrt(path.manifest.size) + 1 for path in paths}
    total = sum(weights.values())
    shares = {path: min(_PACKAGE_MOUNTS * weight // total, 128) for path, weight in weights.items()}
    return {path: 1 << share.bit_length() >> 1 for path, share in shares.items()}


def mount_points(view: View, own_root: str, budget: int) -> list[str]:
    """The `budget` largest entries that can be mounted whole from an area."""
    owners = {member.owner for member in view.values() if member.owner.root != own_root}
    if not owners:
        return []
    children = {o: Counter(name.rpartition("/")[0] for name in o.tree) for o in owners}
    whole: set[str] = set()
    mixed: set[str] = set()
    matched: Counter[str] = Counter()
    weight: Counter[str] = Counter()
    for name, member in reversed(view.items()):
        entry, owner, source = member
        parent, _, base = name.rpartition("/")
        weight[name] += entry.size + _BLOCK
        weight[parent] += weight[name]
        if (
            owner in owners
            and name not in mixed
            and matched[name] == children[owner][source]
            and _lies_as_it_is(member, matched[name])
        ):
            whole.add(name)
        above = view.get(parent)
        if name in whole and above and (owner, source) == (above.owner, f"{above.source}/{base}"):
            matched[parent] += 1
        else:
            mixed.add(parent)
    tops = [n for n in whole if n.rpartition("/")[0] not in whole and weight[n] >= _WORTH_A_MOUNT]
    return sorted(tops, key=lambda name: (-weight[name], name))[:budget]


def _lies_as_it_is(member: Member, children: int) -> bool:
    entry, owner, source = member
    # CVMFS clients expand `$(NAME)` in a link.
    if entry.sites or "$(" in entry.value or owner.tree.get(source) != entry:
        return False
    # A directory may have gained init scripts or a catalog marker, which builds must not see.
    place = f"{owner.location}/{source}"
    return entry.kind != "dir" or (
        os.stat(place).st_mode & 0o777 == _DIRECTORY_MODE and len(os.listdir(place)) == children
    )


def _finish(folder: str, tree: Tree) -> None:
    set_times(folder, tree)
    for name in (name for name, entry in tree.items() if entry.kind == "dir"):
        os.chmod(f"{folder}/{name}", _DIRECTORY_MODE)


def _mounts(
    store: Store,
    layers: Layers,
    key: object,
    view_of: Callable[[], View],
    generated: TreePlan,
    budget: int,
    inside: str,
    below: str = "",
) -> list[Bind]:
    def plan() -> TreePlan:
        view = {name: member for name, member in view_of().items() if name not in generated}
        points = mount_points(view, store.linked_root, budget)
        covered, top = set(points), TreePlan()
        for name, (entry, owner, source) in view.items():
            if name.rpartition("/")[0] in covered:
                covered.add(name)
            elif not entry.is_file:
                top[name] = Node(entry)
            elif name in covered:
                top[name] = file_node(b"")
            else:
                top[name] = Node(entry, store.pool.original(owner, source))
        rows = [
            (view[name].owner.manifest.content, os.fsencode(view[name].source), os.fsencode(name))
            for name in points
        ]
        listed = file_node(msgspec.msgpack.encode(rows))
        return nested(f"top{below}", top | generated) | {"mounts": listed}

    def root(path: StorePath) -> str:
        return "" if path.root == store.linked_root else os.fsencode(path.root).hex()

    seen = [[(p.name, p.manifest.content, root(p)) for p in layer] for layer in layers]
    everything = [path for layer in layers for path in layer]
    inputs = [key, sorted(generated), budget, seen, _DIRECTORY_MODE]
    folder = cached_view(store, inputs, plan, finish=_finish)
    locations = {p.manifest.content: p.location for p in everything if p.root != store.linked_root}
    if not locations:
        return [Bind(f"{folder}/top", inside)]
    listed, prefix = disk.read_bytes(f"{folder}/mounts"), inside + below
    return [Bind(f"{folder}/top", inside)] + [
        Bind(f"{locations[content]}/{os.fsdecode(source)}", f"{prefix}/{os.fsdecode(name)}")
        for content, source, name in msgspec.msgpack.decode(
            listed, type=list[tuple[str, bytes, bytes]]
        )
    ]
