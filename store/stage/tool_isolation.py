"""Keep a build's tools and the libraries that it requires out of each other's way."""

import os
import posixpath
from collections.abc import Iterator

from derivations.tree import Entry
from store.base.disk import read_bytes
from store.imports.pulled_in import is_for_linking, listing_of
from store.objects.path import StorePath, needed_by, resting_on
from store.stage.inputs import Inputs
from store.views.merge import Member, View, leads_to_dependency, merge

# Where the tools see only each other. It is mounted if `shadowed_libraries` finds any.
TOOLS_PREFIX = "/store/tools"


def shadowed_libraries(inputs: Inputs) -> dict[str, StorePath]:
    """The tools' libraries, each with its owner, whose names `requires` give to other content."""
    required = {
        posixpath.basename(name): entry.value
        for path in inputs.run
        # Debian's programs can't be told from each other, and its libraries keep their ABI.
        if not (path.platform.loader and path.manifest.derivation.packages)
        for name, entry in _libraries(path)
    }
    return {
        name: path
        for path in (_tools_only(inputs) if required else ())
        for name, entry in _libraries(path)
        if required.get(posixpath.basename(name), entry.value) != entry.value
    }


def tools_view(inputs: Inputs) -> View:
    """What lies at `TOOLS_PREFIX`."""
    required = {path.path for path in inputs.run}
    # One tool may rest on a required library of which another tool has its own copy.
    own = [path for path in inputs.tools if path.path not in required]
    return _without_private_files(merge([own, *inputs.layers[1:]]), inputs)


def moved_tools(inputs: Inputs, shadowed: dict[str, StorePath]) -> set[StorePath]:
    """The tools that need one of `shadowed`, and so run from `TOOLS_PREFIX`."""
    needing = resting_on(inputs.visible, (path.path for path in shadowed.values()))
    return {
        path
        for path in _tools_only(inputs)
        if path.path in needing
        # Debian's have no RUNPATH, and find theirs through the loader's cache.
        if not (path.platform.loader and path.manifest.derivation.packages)
    }


def build_view(inputs: Inputs, shadowed: dict[str, StorePath]) -> View:
    """The merged prefix, in which the programs of moved tools are links."""
    view, moved = (
        _without_private_files(merge(inputs.layers), inputs),
        moved_tools(inputs, shadowed),
    )
    for name, (entry, owner, source) in list(view.items()) if shadowed else ():
        if shadowed.get(name) == owner:
            del view[name]
        elif owner in moved and entry.kind == "exec" and ".so" not in posixpath.basename(name):
            view[name] = Member(Entry("link", f"{TOOLS_PREFIX}/{name}"), owner, source)
    return view


def _tools_only(inputs: Inputs) -> list[StorePath]:
    required = {path.path for path in inputs.run}
    return [path for path in inputs.visible if path.path not in required]


def _libraries(path: StorePath) -> Iterator[tuple[str, Entry]]:
    for name, entry in path.tree.items():
        if ".so" in name and posixpath.dirname(name) in path.platform.library_dirs:
            passed_on = leads_to_dependency(entry)
            if not passed_on and not is_for_linking(name, entry.kind == "link", path.platform):
                yield name, entry


def _without_private_files(view: View, inputs: Inputs) -> View:
    """Without the headers and link-time libraries that tools have only for their own sake."""
    tools, hidden, kept = set(_tools_only(inputs)), set[str](), set[str]()
    compilers = [p for p in inputs.visible if p.manifest.derivation.toolchain.compilers]
    whole = needed_by(inputs.visible, (path.path for path in compilers))
    offered = set(inputs.named_tools)
    for path in reversed(inputs.visible):
        own = list(_for_linking(path))
        if path.name not in offered:
            private = own
        else:
            listing = f"{path.location}/{listing_of(path.name)}"
            known = listing_of(path.name) in path.tree
            private = os.fsdecode(read_bytes(listing)).split("\0") if known else []
            is_program = any(name.startswith("bin/") for name in path.tree)
            # A library's headers may include those of its requires. A plain program offers none.
            if not is_program or set(own) - set(private):
                offered.update(needed.name for needed in path.manifest.derivation.staged_requires)
        if path not in tools or path.path in whole:
            private = []
        hidden.update(private)
        kept.update(set(own) - set(private))
    return {name: member for name, member in view.items() if name not in hidden or name in kept}


def _for_linking(path: StorePath) -> Iterator[str]:
    for name, entry in path.tree.items():
        is_link = entry.kind == "link"
        is_own = entry.kind != "dir" and not leads_to_dependency(entry)
        if is_own and is_for_linking(name, is_link, path.platform):
            yield name
