"""Keep a build's tools and the libraries that it requires out of each other's way.

Imported tools are also kept apart from tools that were built on the project's own libraries.
"""

import os
import posixpath
from functools import partial

from derivations.file_tree import Entry
from derivations.recipes.platforms import Platform
from store.base.disk import read_bytes
from store.objects.dependency_seen_by_build import StagedPackage, once_for_each_package
from store.registries.headers_of_indirect_packages import is_for_linking, listing_of
from store.stage.build_inputs import Inputs
from store.views.merge_and_collision_rules import Member, ViewOf, leads_to_dependency, merge

StagedView = ViewOf[StagedPackage]
_Copy = Member[StagedPackage]
# Where the tools see only each other. It is mounted if `shadowed_libraries` finds any.
TOOLS_PREFIX = "/store/tools"


def shadowed_libraries(inputs: Inputs) -> dict[str, StagedPackage]:
    """Return the build tools' libraries that give way to another of the same name in /usr."""
    return _shadowed_by_required(inputs) | _shadowed_by_built_tools(inputs)


def _shadowed_by_built_tools(inputs: Inputs) -> dict[str, StagedPackage]:
    tools, platform = _own_tools(inputs), inputs.platform
    built = dict(pair for p in tools if not p.traits.imported for pair in _libraries(p, platform))
    if not built:
        return {}
    return {
        name: package
        for package in tools
        if package.traits.imported
        for name, entry in _libraries(package, platform)
        if built.get(name, entry).value != entry.value
    }


def _shadowed_by_required(inputs: Inputs) -> dict[str, StagedPackage]:
    required = {
        name.rpartition("/")[2]: entry.value
        for package in inputs.run
        # The loader cannot tell their programs from a tool's, and their libraries keep their ABI.
        if not package.traits.needs_closure_loader
        for name, entry in _libraries(package, inputs.platform)
    }
    if not required:
        return {}
    return {
        name: package
        for package in _tools_only(inputs)
        for name, entry in _libraries(package, inputs.platform)
        if required.get(posixpath.basename(name), entry.value) != entry.value
    }


def tools_view(inputs: Inputs) -> StagedView:
    """Return the merged prefix of the build tools alone, which is mounted at `TOOLS_PREFIX`."""
    # One tool may rest on a required library of which another tool has its own copy.
    layers = [_own_tools(inputs), *inputs.layers[1:]]
    return _without_private_files(merge(layers, settle=partial(_imported_copy, inputs)), inputs)


def moved_tools(inputs: Inputs, shadowed: dict[str, StagedPackage]) -> set[StagedPackage]:
    """Return the build tools that must run from a prefix of their own, `TOOLS_PREFIX`.

    They need one of `shadowed`, the libraries that another package replaces in /usr.
    """
    if not shadowed:
        return set()
    needing = set(inputs.with_dependants(shadowed.values()))
    return {
        package
        for package in _tools_only(inputs)
        # One that has no RUNPATH stays, and finds its libraries through the loader's cache.
        if package in needing and not package.traits.needs_closure_loader
    }


def build_view(inputs: Inputs, shadowed: dict[str, StagedPackage]) -> StagedView:
    """Return the files of the sandbox's /usr, merged from the build's dependencies.

    A tool that needs one of the `shadowed` libraries has only links to `TOOLS_PREFIX` there.
    """
    view = _without_private_files(merge(inputs.layers, settle=partial(_built_copy, inputs)), inputs)
    if not shadowed:
        return view
    moved = moved_tools(inputs, shadowed)
    for name, (entry, owner, source) in list(view.items()):
        if shadowed.get(name) == owner:
            del view[name]
        elif owner in moved and entry.kind == "exec" and ".so" not in posixpath.basename(name):
            view[name] = Member(Entry("link", f"{TOOLS_PREFIX}/{name}"), owner, source)
    return view


def _imported_copy(inputs: Inputs, name: str, a: _Copy, b: _Copy) -> _Copy | None:
    """Return the imported one of two tools' files, if the other was built from source."""
    if a.owner.traits.imported == b.owner.traits.imported:
        return None
    if not {a.owner, b.owner}.issubset(_own_tools(inputs)):
        return None
    return a if a.owner.traits.imported else b


def _built_copy(inputs: Inputs, name: str, a: _Copy, b: _Copy) -> _Copy | None:
    """Return which of two tools' files /usr gets, if one was imported and the other was built."""
    if not (imported := _imported_copy(inputs, name, a, b)):
        return None
    built = b if imported is a else a
    named = inputs.named_tools
    # A script that calls a program means that of a tool which its recipe names.
    if name.startswith("bin/") and imported.owner.name in named and built.owner.name not in named:
        return imported
    return built


def _own_tools(inputs: Inputs) -> list[StagedPackage]:
    """Return the closure of `build-requires`, less what the package also needs at run time."""
    required = set(inputs.run)
    return [package for package in inputs.tools if package not in required]


def _tools_only(inputs: Inputs) -> list[StagedPackage]:
    required = set(inputs.run)
    return [package for package in inputs.visible if package not in required]


@once_for_each_package
def _libraries(package: StagedPackage, platform: Platform) -> list[tuple[str, Entry]]:
    return [
        (name, entry)
        for name, entry in package.tree.items()
        if ".so" in name and posixpath.dirname(name) in platform.library_dirs
        if not leads_to_dependency(entry)
        and not is_for_linking(name, entry.kind == "link", platform)
    ]


def _without_private_files(view: StagedView, inputs: Inputs) -> StagedView:
    """Drop from `view` the headers and link-time libraries that only the build tools need."""
    tools, hidden, kept = set(_tools_only(inputs)), set[str](), set[str]()
    compilers = [p for p in inputs.visible if p.toolchain.compilers]
    whole = set(inputs.with_requirements(compilers))
    offered = set(inputs.named_tools)
    for package in reversed(inputs.visible):
        own = _for_linking(package, inputs.platform)
        private = own
        if package.name in offered:
            listing = f"{package.location}/{listing_of(package.name)}"
            known = listing_of(package.name) in package.tree
            private = set(os.fsdecode(read_bytes(listing)).split("\0") if known else ())
            is_program = any(name.startswith("bin/") for name in package.tree)
            # A library's headers may include those of its requires. A plain program offers none.
            if not is_program or own - private:
                offered.update(package.requires)
        if package not in tools or package in whole:
            kept |= own
        else:
            hidden |= private
            kept |= own - private
    for name in hidden - kept:
        view.pop(name, None)
    return view


@once_for_each_package
def _for_linking(package: StagedPackage, platform: Platform) -> set[str]:
    return {
        name
        for name, entry in package.tree.items()
        if entry.kind != "dir" and not leads_to_dependency(entry)
        if is_for_linking(name, entry.kind == "link", platform)
    }
