"""One backend's merged prefix, made of links to store paths."""

import shlex
from collections.abc import Callable, Iterable, Sequence

from derivations.tree import Entry
from store.base.disk import read_bytes
from store.base.templates import render
from store.objects.generated import DIRECTORY, Node, TreePlan, file_node, link_node
from store.objects.launch import LAUNCH_FILE
from store.objects.manifest import GENERATED
from store.objects.path import StorePath
from store.views import launchers
from store.views.merge import Member, View, merge
from store.views.variables import hides_driver
from store.views.wrappers import mended_scripts

_COPIED_SIZE = 1 << 16


def linked_prefix(closure: Sequence[StorePath], locate: Callable[[StorePath], str]) -> TreePlan:
    """`locate` gives each store path's location: absolute, or relative to this prefix."""
    view = _host_view(closure)
    whole = _whole_folders(view)
    plan: TreePlan = {}
    for name, member in view.items():
        entry, owner, source = member
        if name.rpartition("/")[0] in whole:
            continue
        place = locate(owner)
        target = link_node(f"{'' if place[0] == '/' else '../' * name.count('/')}{place}/{source}")
        if entry.kind == "link":
            plan[name] = Node(entry)
        elif entry.kind == "dir" and name not in whole:
            plan[name] = DIRECTORY
        elif _needs_loader(name, member):
            plan[name] = file_node(launchers.program_trampoline(name), "exec")
            plan[launchers.sidecar(name)] = target
        else:
            plan[name] = _copy(name, member) or target
    plan |= {name: file_node(script, "exec") for name, script in mended_scripts(view).items()}
    plan |= store_directory(closure, launchers.view_launch_script([p.manifest for p in closure]))
    if (platform := closure[-1].platform).loader:
        folders, loader = shlex.join(platform.library_dirs), shlex.quote(platform.loader)
        script = render("export", "store-exec", library_dirs=folders, loader=loader)
        plan |= {"bin": DIRECTORY, "bin/store-exec": file_node(script, "exec")}
    elif "bin/python3" in view:
        # Python follows the link to its own store path. This brings it back for site-packages.
        plan["pyvenv.cfg"] = file_node(b"include-system-site-packages = false\n")
    return plan


def store_directory(packages: Iterable[StorePath], launch_script: bytes) -> TreePlan:
    """Return a merged prefix's `.store`, where each dependency's link leads back to the prefix."""
    links = {f"{GENERATED}/deps/{path.name}": link_node("../..") for path in packages}
    return links | {LAUNCH_FILE: file_node(launch_script)}


def _host_view(closure: Sequence[StorePath]) -> View:
    """The merged prefix outside the sandbox, where the host gives the GPU driver."""
    platform = closure[-1].platform
    view = {n: m for n, m in merge([closure]).items() if not hides_driver(n, platform.library_dirs)}
    if platform.loader and any(path.manifest.derivation.toolchain.compilers for path in closure):
        # The prefix is the compilers' sysroot.
        view.setdefault("usr", Member(Entry("link", "."), closure[-1], "usr"))
    return view


def _needs_loader(name: str, member: Member) -> bool:
    """Whether it is an ELF program that the host's loader cannot start, with no trampoline yet."""
    (entry, owner, source), base = member, name.rpartition("/")[2]
    if entry.kind != "exec" or not owner.platform.loader or base[0] == "." or ".so" in base:
        return False
    from store.base.elf import read_elf

    return bool((elf := read_elf(f"{owner.location}/{source}")) and elf.is_program)


def _whole_folders(view: View) -> set[str]:
    """The folders that one link can stand for, which saves a view most of its entries.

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


def _copy(name: str, member: Member) -> Node | None:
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
            return Node(entry, data)
    return None
