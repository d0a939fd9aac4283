"""One backend's merged prefix, made of links to store paths."""

import shlex
from collections.abc import Callable, Sequence

from store.base.disk import read_bytes
from store.base.templates import render
from store.objects.manifest import GENERATED
from store.objects.path import StorePath
from store.views import launchers
from store.views.layout import Item, Layout, link
from store.views.merge import Member, View
from store.views.prefix import host_view, programs_to_launch
from store.views.wrappers import mended_scripts

_COPIED_SIZE = 1 << 16


def linked_prefix(closure: Sequence[StorePath], locate: Callable[[StorePath], str]) -> Layout:
    """`locate` gives each store path's location: absolute, or relative to this prefix."""
    view = host_view(closure)
    whole = _whole_folders(view)
    launched = set(programs_to_launch(view))
    layout: Layout = {}
    for name, member in view.items():
        entry, owner, source = member
        if name.rpartition("/")[0] in whole:
            continue
        place = locate(owner)
        way = link(f"{'' if place[0] == '/' else '../' * name.count('/')}{place}/{source}")
        if entry.kind == "link":
            layout[name] = link(entry.value)
        elif entry.kind == "dir" and name not in whole:
            layout[name] = Item("dir")
        elif name in launched:
            layout[name] = Item("exec", launchers.program_trampoline(name))
            layout[launchers.sidecar(name)] = way
        else:
            layout[name] = _copy(name, member) or way
    layout |= {name: Item("exec", script) for name, script in mended_scripts(view).items()}
    for path in closure:
        layout[f"{GENERATED}/deps/{path.name}"] = link("../..")
    manifests = [path.manifest for path in closure]
    layout[launchers.LAUNCH_FILE] = Item("file", launchers.view_launch_script(manifests))
    if (platform := closure[-1].platform).loader:
        folders, loader = shlex.join(platform.library_dirs), shlex.quote(platform.loader)
        script = render("export", "store-exec", library_dirs=folders, loader=loader)
        layout |= {"bin": Item("dir"), "bin/store-exec": Item("exec", script)}
    elif "bin/python3" in view:
        # Python follows the link to its own store path. This brings it back for site-packages.
        layout["pyvenv.cfg"] = Item("file", b"include-system-site-packages = false\n")
    return layout


def _whole_folders(view: View) -> set[str]:
    """The folders that one link can stand for, which spares a view most of its entries.

    Below a link to a folder `..` leaves the view, so none may hold what looks around itself.
    """
    divided: set[str] = set()
    for name, (entry, owner, source) in reversed(view.items()):
        parent, _, base = name.rpartition("/")
        if parent and (
            name in divided
            or entry.kind in ("exec", "link")
            or (entry.is_file and (".so" in base or base.endswith((".a", ".cmake", ".pc"))))
            or view[parent].owner is not owner
            or view[parent].source != source.rpartition("/")[0]
        ):
            divided.add(parent)
    platform = next(iter(view.values())).owner.platform if view else None
    searched = (*platform.library_dirs, *platform.python_dirs) if platform else ()
    return {
        name
        for name, member in view.items()
        if member.entry.kind == "dir" and "/" in name and name not in divided
        if not any(f"{folder}/".startswith(f"{name}/") for folder in searched)
    }


def _copy(name: str, member: Member) -> Item | None:
    """The text files that must lie in the prefix itself where the platform has its own loader.

    ld reads the absolute names in libc.so as the sysroot's only if that file lies there. A script
    that follows its own link would find programs that have no launcher.
    """
    entry, owner, source = member
    is_script = (
        entry.kind == "exec" and name.startswith("bin/") and owner.manifest.derivation.packages
    )
    wanted = is_script or (entry.is_file and name.endswith((".so", ".a")))
    if wanted and owner.platform.loader and entry.size < _COPIED_SIZE and not entry.sites:
        data = read_bytes(f"{owner.location}/{source}")
        if b"\0" not in data:
            return Item(entry.kind, data)
    return None
