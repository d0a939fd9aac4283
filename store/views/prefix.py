"""Write views as real folders of hard links, cached in the store by content."""

import os
from collections.abc import Callable, Sequence

from derivations import canonical
from derivations.tree import Entry
from store.base.disk import write_new
from store.objects.local import Store
from store.objects.manifest import GENERATED
from store.objects.path import StorePath
from store.objects.place import freeze, lay_out
from store.views import launchers
from store.views.merge import Member, View, as_tree, members, merge
from store.views.variables import hides_driver
from store.views.wrappers import mended_scripts

# Part of each cached view's name; raise it when the same inputs would give another view.
_LAYOUT = 1
_RUN_LAYOUT = 4
SANDBOX_GENERATED = "/store/generated"


def sandbox_view(store: Store, layers: Sequence[Sequence[StorePath]]) -> str:
    """The merged prefix of a build, in placeholder form."""

    def make(folder: str) -> None:
        view = merge(layers)
        _write(view, folder, lambda member: store.pool.original(member.owner, member.source))
        everything = [path for layer in layers for path in layer]
        write_generated(folder, everything, launchers.sandbox_launch_script(everything[0].platform))
        freeze(folder, as_tree(view))

    return store.cached_folder("views", _key("sandbox", layers), make)


def package_view(store: Store, path: StorePath) -> str:
    """One package as a build sees it: in placeholder form, with no id anywhere."""
    closure = store.closure([path])

    def make(folder: str) -> None:
        view = members(path, {member.name: member for member in closure})
        _write(view, folder, lambda member: store.pool.original(member.owner, member.source))
        os.symlink(SANDBOX_GENERATED, f"{folder}/{GENERATED}")
        freeze(folder, as_tree(view))

    return store.cached_folder("views", _key("package", [closure]), make)


def run_view(store: Store, closure: Sequence[StorePath]) -> str:
    """The merged prefix that programs run from on this host."""

    def make(folder: str) -> None:
        view = host_view(closure)
        _write(view, folder, lambda member: f"{member.owner.location}/{member.source}")
        write_generated(
            folder, closure, launchers.view_launch_script([p.manifest for p in closure])
        )
        for name in programs_to_launch(view):
            os.rename(f"{folder}/{name}", f"{folder}/{launchers.sidecar(name)}")
            write_new(f"{folder}/{name}", launchers.program_trampoline(name), 0o555)
        for name, script in mended_scripts(view).items():
            write_new(f"{folder}/{name}", script, 0o555)
        freeze(folder, as_tree(view))

    # Sites hold the place that they were written for, which a repair changes after a move.
    places = [(p.location, p.manifest.content, p.site_values) for p in closure]
    key = canonical.digest("run", [_RUN_LAYOUT, places])
    return store.cached_folder("views", key, make)


def host_view(closure: Sequence[StorePath]) -> View:
    """The merged prefix outside the sandbox, where the host gives the GPU driver."""
    platform = closure[-1].platform
    view = {
        name: member
        for name, member in merge([closure]).items()
        if not hides_driver(name, platform.library_dirs)
    }
    if platform.loader and any(path.manifest.derivation.toolchain.compilers for path in closure):
        # The prefix is the compilers' sysroot.
        view.setdefault("usr", Member(Entry("link", "."), closure[-1], "usr"))
    return view


def programs_to_launch(view: View) -> list[str]:
    """The ELF programs that the host's loader can't be trusted with, and that lack a trampoline."""
    candidates = {
        name: f"{owner.location}/{source}"
        for name, (entry, owner, source) in view.items()
        if entry.kind == "exec"
        and owner.platform.loader
        and not (base := name.rpartition("/")[2]).startswith(".")
        and ".so" not in base
    }
    if not candidates:
        return []
    from store.base.elf import read_elf

    return [name for name, file in candidates.items() if (elf := read_elf(file)) and elf.is_program]


def write_generated(folder: str, packages: Sequence[StorePath], launch_script: bytes) -> None:
    """In a view, the way to any dependency leads back to the view."""
    os.makedirs(f"{folder}/{GENERATED}/deps")
    for name in {path.name for path in packages}:
        os.symlink("../..", f"{folder}/{GENERATED}/deps/{name}")
    write_new(f"{folder}/{launchers.LAUNCH_FILE}", launch_script)


def _write(view: View, folder: str, source_of: Callable[[Member], str]) -> None:
    lay_out(as_tree(view), lambda name: source_of(view[name]), folder)


def _key(kind: str, layers: Sequence[Sequence[StorePath]]) -> str:
    contents = [[(path.name, path.manifest.content) for path in layer] for layer in layers]
    platform = next(path.platform for layer in layers for path in layer)
    return canonical.digest(kind, [_LAYOUT, platform, contents])
