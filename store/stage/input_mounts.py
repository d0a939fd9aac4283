"""Mount a build's dependencies into its sandbox, both merged in /usr and each one alone.

A merged prefix (view) is made of hard links, and those cannot reach another file system. So the
largest entries of packages in a published directory (area) are mounted, if they are just as the
build must see them, and the view holds only the rest. Where hard links do reach the area, only its
directories with many entries are mounted.

bubblewrap reads the whole mount table for each mount, so small packages share one.
"""

import contextlib
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from sandbox.spec import Bind
from store.base import disk
from store.base.templates import render
from store.objects.dependency_seen_by_build import StagedPackage, once_for_each_package
from store.objects.embedded_prefixes import SANDBOX_PACKAGES, sandbox_prefix
from store.objects.generated_trees import DIRECTORY, Node, TreePlan, file_node, link_node, nested
from store.objects.local_store import Store
from store.objects.manifest import GENERATED
from store.stage.build_inputs import Inputs
from store.stage.cancel_march_native import gcc_specs
from store.stage.cmake_and_pkgconfig_paths import SANDBOX_GENERATED, search_files
from store.stage.separate_tool_libraries import (
    TOOLS_PREFIX,
    StagedView,
    build_view,
    shadowed_libraries,
    tools_view,
)
from store.views.hard_link_trees_for_sandboxes import DIRECTORY_MODE, SandboxPlan, SandboxTrees
from store.views.launchers import sandbox_launch_script
from store.views.merge_and_collision_rules import Member, has_top_link, members
from store.views.symlink_prefix import store_directory

# bubblewrap takes 9000 arguments at most.
_MERGED_MOUNTS = 512
_PACKAGE_MOUNTS = 1024
# Below this, a copy costs less than a mount in every build.
_WORTH_A_MOUNT = 1 << 16
_BLOCK = 4096
# Up to this many entries, linking a package costs less than mounting it in a deep stack.
_SMALL_PACKAGE = 100


class _Mounting(msgspec.Struct, frozen=True):
    """Decides which of a build's inputs are bind-mounted, as they lie outside the store.

    `roots` has the root directory of each package, and `budget` limits the number of mounts.
    """

    own_root: str
    # The root of each package.
    roots: list[str]
    budget: int
    # Whether hard links reach all the packages, so that no file would be copied.
    can_link: bool


class _MergedView(msgspec.Struct, frozen=True):
    inputs: Inputs
    mounting: _Mounting


class _PackageView(msgspec.Struct, frozen=True):
    # The package, and then those that its links at the top may lead into.
    packages: list[StagedPackage]
    mounting: _Mounting


@contextlib.contextmanager
def merged_mounts(
    store: Store, trees: SandboxTrees, inputs: Inputs, has_tools_prefix: bool
) -> Iterator[list[Bind]]:
    """Yield the sandbox mounts that merge a build's dependencies in /usr.

    With `has_tools_prefix`, they also merge the build tools alone in a second prefix.
    """
    view = _MergedView(inputs, _mounting(store, inputs.visible, _MERGED_MOUNTS))
    plans = {TOOLS_PREFIX: _plan_tools_prefix} if has_tools_prefix else {}
    mounts = []
    with contextlib.ExitStack() as stack:
        for inside, plan in (plans | {"/usr": _plan_merged_prefix}).items():
            directory = stack.enter_context(trees.view(plan, view))
            mounts += _binds(store, directory, inputs.visible, inside, inside)
        yield mounts


@contextlib.contextmanager
def package_mounts(
    store: Store, trees: SandboxTrees, inputs: Inputs, out: str
) -> Iterator[list[Bind]]:
    """Yield the sandbox mounts that show each dependency of a build in a directory of its own.

    They include the packages' common `.store`, and leave a place to mount `out`.
    """
    in_areas = [package for package in inputs.visible if package.files.root != store.linked_root]
    budgets = dict(zip(in_areas, share_mounts([p.files.size for p in in_areas]), strict=True))
    mounts, shared = [], _plan_generated(inputs)
    # Of two packages with one name, the later is seen.
    for name, package in {package.name: package for package in inputs.visible}.items():
        if package not in budgets and (files := _plan_small_package(package)):
            shared |= files
            continue
        packages = inputs.with_requirements([package]) if has_top_link(package) else [package]
        packages = [other.files_only for other in packages]
        view = _PackageView(packages, _mounting(store, packages, budgets.get(package, 0)))
        prefix = sandbox_prefix(name)
        directory = trees.cached(_plan_package, view)
        mounts += _binds(store, directory, packages, os.path.dirname(prefix), prefix)
        shared[f"packages/{name}"] = DIRECTORY
    if out.startswith(SANDBOX_PACKAGES):
        shared[f"packages/{out.removeprefix(SANDBOX_PACKAGES)}"] = DIRECTORY
    with trees.temporary("packages", shared) as directory:
        yield [
            Bind(f"{directory}/generated", SANDBOX_GENERATED),
            Bind(f"{directory}/packages", SANDBOX_PACKAGES.rstrip("/")),
            *mounts,
        ]


def share_mounts(sizes: Sequence[int]) -> list[int]:
    """Divide the sandbox's limited number of bind mounts among packages of these `sizes`.

    Each share is a power of two, so that different builds can reuse the same prepared trees.
    """
    weights = [math.isqrt(size) + 1 for size in sizes]
    total = sum(weights)
    shares = (min(_PACKAGE_MOUNTS * weight // total, 128) for weight in weights)
    return [1 << share.bit_length() >> 1 for share in shares]


def _mounting(store: Store, packages: Sequence[StagedPackage], budget: int) -> _Mounting:
    outside = (package for package in packages if package.files.root != store.linked_root)
    can_link = all(_can_link(package, store) for package in outside)
    return _Mounting(store.linked_root, [p.files.root for p in packages], budget, can_link)


@once_for_each_package
def _can_link(package: StagedPackage, store: Store) -> bool:
    """Try one file, as the answer depends on mounts, owners and the kernel's settings."""
    name = next((name for name, entry in package.tree.items() if entry.is_file), None)
    if name is None:
        return True
    with store.scratch() as directory:
        try:
            os.link(f"{package.location}/{name}", f"{directory}/link")
        except OSError:
            return False
    return True


def _plan_tools_prefix(view: _MergedView) -> SandboxPlan:
    return _plan("top", tools_view(view.inputs), _store_directory(view.inputs), view.mounting)


def _plan_merged_prefix(view: _MergedView) -> SandboxPlan:
    inputs = view.inputs
    generated, shadowed = _store_directory(inputs), shadowed_libraries(inputs)
    if owner := next((p for layer in inputs.layers for p in layer if "bin/cp" in p.tree), None):
        program = f"{TOOLS_PREFIX if shadowed else sandbox_prefix(owner.name)}/bin/cp"
        generated["bin/cp"] = file_node(render("stage", "cp.sh", program=program), "exec")
    generated |= gcc_specs(inputs.visible)
    return _plan("top", build_view(inputs, shadowed), generated, view.mounting)


def _store_directory(inputs: Inputs) -> TreePlan:
    return store_directory(inputs.visible, sandbox_launch_script(inputs.platform))


def _plan_generated(inputs: Inputs) -> SandboxPlan:
    """Plan the directory `generated`, to which each package's `.store` leads, and `packages`."""
    files = {f"deps/{p.name}": _link_to(p) for p in inputs.visible} | search_files(inputs)
    files |= {"deps": DIRECTORY, "launch": file_node(sandbox_launch_script(inputs.platform))}
    return {"packages": DIRECTORY, **nested("generated", files)}


@once_for_each_package
def _link_to(package: StagedPackage) -> Node:
    return link_node(sandbox_prefix(package.name))


@once_for_each_package
def _plan_small_package(package: StagedPackage) -> SandboxPlan:
    """Plan `package` below the directory `packages`. The plan is empty if it needs a mount."""
    if len(package.tree) > _SMALL_PACKAGE or has_top_link(package):
        return {}
    top = f"packages/{sandbox_prefix(package.name).removeprefix(SANDBOX_PACKAGES)}"
    return nested(top, members(package, {}) | _own_files(package))


def _plan_package(view: _PackageView) -> SandboxPlan:
    package = view.packages[0]
    # The prefix's padding lies in the view, which halves the mount table that bubblewrap rereads.
    padding = os.path.basename(sandbox_prefix(package.name))
    entries = members(package, {other.name: other for other in view.packages})
    return _plan(f"top/{padding}", entries, _own_files(package), view.mounting)


def _own_files(package: StagedPackage) -> TreePlan:
    return {GENERATED: link_node(SANDBOX_GENERATED)} | gcc_specs([package])


def _mount_points(view: StagedView, mounting: _Mounting, generated: Iterable[str]) -> list[str]:
    """Choose the largest entries of the merged prefix `view` to bind-mount instead of copying.

    All are from packages outside the store. No mount may hide one of the names `generated`.
    """
    owners = {m.owner for m in view.values() if m.owner.files.root != mounting.own_root}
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
        weight[name] += 1 if mounting.can_link else entry.size + _BLOCK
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
    least = _SMALL_PACKAGE if mounting.can_link else _WORTH_A_MOUNT
    tops = [n for n in whole if n.rpartition("/")[0] not in whole and weight[n] >= least]
    return sorted(tops, key=lambda name: (-weight[name], name))[: mounting.budget]


def _lies_as_it_is(member: Member[StagedPackage], children: int) -> bool:
    entry, owner, source = member
    # CVMFS clients expand `$(NAME)` in a link.
    if entry.sites or "$(" in entry.value or owner.tree.get(source) != entry:
        return False
    # A directory may have gained init scripts or a catalog marker, which builds must not see.
    place = f"{owner.location}/{source}"
    return entry.kind != "dir" or (
        os.stat(place).st_mode & 0o777 == DIRECTORY_MODE and len(os.listdir(place)) == children
    )


def _plan(top: str, view: StagedView, generated: TreePlan, mounting: _Mounting) -> SandboxPlan:
    """Plan a sandbox prefix as the directory `top`, and a file `mounts` of what to mount in it."""
    files, rows = view | generated, []
    if set(mounting.roots) - {mounting.own_root}:
        view = {name: member for name, member in view.items() if name not in generated}
        points = _mount_points(view, mounting, generated)
        covered = set(points)
        for name, member in view.items():
            if name.rpartition("/")[0] in covered:
                covered.add(name)
                del files[name]
            elif name in covered and member.entry.is_file:
                files[name] = file_node(b"")
        for name in points:
            _, owner, source = view[name]
            rows.append((owner.files.digest, os.fsencode(source), os.fsencode(name)))
    return nested(top, files) | {"mounts": file_node(msgspec.msgpack.encode(rows))}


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
