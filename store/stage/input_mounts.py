"""Mount a build's dependencies into its sandbox, both merged in /usr and each one alone.

A merged prefix (view) is made of hard links, and those cannot reach another file system. So the
largest entries of packages in a published directory (area) are mounted, if they are just as the
build must see them, and the view holds only the rest.
"""

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from derivations.tree import Tree
from sandbox.spec import Bind
from store.base import disk
from store.base.templates import render
from store.objects.embedded_prefixes import sandbox_prefix
from store.objects.generated_trees import Node, TreePlan, file_node, link_node, nested, set_times
from store.objects.local_store import Store
from store.objects.manifest import GENERATED
from store.objects.staged_package import StagedPackage
from store.stage.build_inputs import Inputs
from store.stage.native_flags import gcc_specs
from store.stage.tool_isolation import (
    TOOLS_PREFIX,
    StagedView,
    build_view,
    shadowed_libraries,
    tools_view,
)
from store.views.launchers import sandbox_launch_script
from store.views.merge import Member, members
from store.views.symlink_prefix import store_directory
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


class _Mounting(msgspec.Struct, frozen=True):
    """Decides which of a build's inputs are bind-mounted, as they lie outside the store.

    `roots` has the root directory of each package, and `budget` limits the number of mounts.
    """

    own_root: str
    # The root of each package.
    roots: list[str]
    budget: int


class _MergedView(msgspec.Struct, frozen=True):
    inputs: Inputs
    mounting: _Mounting


class _PackageView(msgspec.Struct, frozen=True):
    # The package, and then those that its links at the top may lead into.
    packages: list[StagedPackage]
    mounting: _Mounting


def merged_mounts(store: Store, inputs: Inputs, has_tools_prefix: bool) -> list[Bind]:
    """Return the sandbox mounts that merge a build's dependencies in /usr.

    With `has_tools_prefix`, they also merge the build tools alone in a second prefix.
    """
    view = _MergedView(inputs, _mounting(store, inputs.visible, _MERGED_MOUNTS))
    plans = {TOOLS_PREFIX: _plan_tools_prefix} if has_tools_prefix else {}
    mounts = []
    for inside, plan in (plans | {"/usr": _plan_merged_prefix}).items():
        directory = cached_view(store, plan, view, finish=_finish)
        mounts += _binds(store, directory, inputs.visible, inside, inside)
    return mounts


def package_mounts(store: Store, inputs: Inputs) -> list[Bind]:
    """Return the sandbox mounts that show each dependency of a build in a directory of its own."""
    in_areas = [package for package in inputs.visible if package.files.root != store.linked_root]
    budgets = dict(zip(in_areas, share_mounts([p.files.size for p in in_areas]), strict=True))
    mounts = []
    for package in inputs.visible:
        # Only a link at the top brings a dependency's files into the view.
        tops = (entry for name, entry in package.tree.items() if "/" not in name)
        has_link = any(entry.kind == "link" for entry in tops)
        packages = inputs.with_requirements([package]) if has_link else [package]
        view = _PackageView(packages, _mounting(store, packages, budgets.get(package, 0)))
        directory = cached_view(store, _plan_package, view, finish=_finish)
        prefix = sandbox_prefix(package.name)
        mounts += _binds(store, directory, packages, os.path.dirname(prefix), prefix)
    return mounts


def share_mounts(sizes: Sequence[int]) -> list[int]:
    """Divide the sandbox's limited number of bind mounts among packages of these `sizes`.

    Each share is a power of two, so that different builds can reuse the same prepared trees.
    """
    weights = [math.isqrt(size) + 1 for size in sizes]
    total = sum(weights)
    shares = (min(_PACKAGE_MOUNTS * weight // total, 128) for weight in weights)
    return [1 << share.bit_length() >> 1 for share in shares]


def _mounting(store: Store, packages: Sequence[StagedPackage], budget: int) -> _Mounting:
    return _Mounting(store.linked_root, [package.files.root for package in packages], budget)


def _plan_tools_prefix(view: _MergedView) -> TreePlan:
    return _plan("top", tools_view(view.inputs), _store_directory(view.inputs), view.mounting)


def _plan_merged_prefix(view: _MergedView) -> TreePlan:
    inputs = view.inputs
    generated, shadowed = _store_directory(inputs), shadowed_libraries(inputs)
    if owner := next((p for layer in inputs.layers for p in layer if "bin/cp" in p.tree), None):
        program = f"{TOOLS_PREFIX if shadowed else sandbox_prefix(owner.name)}/bin/cp"
        generated["bin/cp"] = file_node(render("stage", "cp.sh", program=program), "exec")
    generated |= gcc_specs(inputs.visible)
    return _plan("top", build_view(inputs, shadowed), generated, view.mounting)


def _store_directory(inputs: Inputs) -> TreePlan:
    return store_directory(inputs.visible, sandbox_launch_script(inputs.platform))


def _plan_package(view: _PackageView) -> TreePlan:
    package = view.packages[0]
    # The prefix's padding lies in the view, which halves the mount table that bubblewrap rereads.
    padding = os.path.basename(sandbox_prefix(package.name))
    entries = members(package, {other.name: other for other in view.packages})
    generated = {GENERATED: link_node(SANDBOX_GENERATED)} | gcc_specs([package])
    return _plan(f"top/{padding}", entries, generated, view.mounting)


def mount_points(
    view: StagedView, own_root: str, budget: int, generated: Iterable[str] = ()
) -> list[str]:
    """Choose the largest entries of the merged prefix `view` to bind-mount instead of copying.

    It returns at most `budget`, all from packages outside the store at `own_root`. No mount may
    hide one of the names `generated`.
    """
    owners = {member.owner for member in view.values() if member.owner.files.root != own_root}
    if not owners:
        return []
    children = {o: Counter(name.rpartition("/")[0] for name in o.tree) for o in owners}
    whole: set[str] = set()
    mixed = {name.rpartition("/")[0] for name in generated}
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


def _lies_as_it_is(member: Member[StagedPackage], children: int) -> bool:
    entry, owner, source = member
    # CVMFS clients expand `$(NAME)` in a link.
    if entry.sites or "$(" in entry.value or owner.tree.get(source) != entry:
        return False
    # A directory may have gained init scripts or a catalog marker, which builds must not see.
    place = f"{owner.location}/{source}"
    return entry.kind != "dir" or (
        os.stat(place).st_mode & 0o777 == _DIRECTORY_MODE and len(os.listdir(place)) == children
    )


def _finish(directory: str, tree: Tree) -> None:
    set_times(directory, tree)
    for name in (name for name, entry in tree.items() if entry.kind == "dir"):
        os.chmod(f"{directory}/{name}", _DIRECTORY_MODE)


def _plan(top: str, whole: StagedView, generated: TreePlan, mounting: _Mounting) -> TreePlan:
    """Plan a sandbox prefix as the directory `top`, and a file `mounts` of what to mount in it."""
    view = {name: member for name, member in whole.items() if name not in generated}
    points = mount_points(view, mounting.own_root, mounting.budget, generated)
    covered, plan = set(points), TreePlan()
    for name, (entry, owner, source) in view.items():
        if name.rpartition("/")[0] in covered:
            covered.add(name)
        elif not entry.is_file:
            plan[name] = Node(entry)
        elif name in covered:
            plan[name] = file_node(b"")
        else:
            plan[name] = Node(entry, owner.files.original(source))
    rows = [
        (view[name].owner.files.digest, os.fsencode(view[name].source), os.fsencode(name))
        for name in points
    ]
    return nested(top, plan | generated) | {"mounts": file_node(msgspec.msgpack.encode(rows))}


def _binds(
    store: Store, directory: str, packages: Sequence[StagedPackage], inside: str, prefix: str
) -> list[Bind]:
    """Return the mounts that put the prefix prepared in `directory` at `inside` in the sandbox.

    What it takes from `packages` outside the store is mounted below `prefix`.
    """
    binds = [Bind(f"{directory}/top", inside)]
    places = {p.files.digest: p.location for p in packages if p.files.root != store.linked_root}
    if places:
        listed = disk.read_bytes(f"{directory}/mounts")
        for digest, source, name in msgspec.msgpack.decode(
            listed, type=list[tuple[str, bytes, bytes]]
        ):
            binds.append(
                Bind(f"{places[digest]}/{os.fsdecode(source)}", f"{prefix}/{os.fsdecode(name)}")
            )
    return binds
