"""One backend's merged prefix, made of links to store paths."""

import shlex
from collections.abc import Callable, Container, Iterable, Sequence

from derivations.tree import Entry
from store.base.disk import read_bytes, read_head
from store.base.templates import render
from store.objects.generated import DIRECTORY, Node, TreePlan, file_node, link_node
from store.objects.launch.first_line import script_trampoline
from store.objects.launch.python import PYTHON, startup_hook_files
from store.objects.launch.script import sidecar
from store.objects.launch.stub import stub
from store.objects.manifest import GENERATED, LAUNCH_FILE
from store.objects.old_formats.paths import replacement_scripts
from store.objects.path import StorePath
from store.views import launchers
from store.views.library_directory import search_directories
from store.views.merge import Member, Package, View, link_target, merge
from store.views.python3path import python3path_files
from store.views.variables import hides_driver

_COPIED_SIZE = 1 << 18
_RUN_PIP = b"import runpy\n\nrunpy.run_module('pip', run_name='__main__')\n"
_PROGRAMS = ("bin/", "sbin/", "libexec/")


def linked_prefix(
    closure: Sequence[StorePath],
    locate: Callable[[StorePath], str],
    near: Container[StorePath] = (),
) -> TreePlan:
    """Plan one prefix that holds all the files of `closure`, mostly as symbolic links.

    `locate` gives each store path's location: absolute, or relative to this prefix. The paths in
    `near` lie on this prefix's file system, so their files can be hard-linked.
    """
    view = _host_view(closure)
    modules = _python_modules(view, near)
    whole, python = _whole_folders(view, modules), _python_program(view)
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
        elif name in modules:
            plan[name] = Node(entry, f"{owner.location}/{source}")
        elif _needs_loader(name, member):
            plan[name] = file_node(
                launchers.program_trampoline(member.owner.platform, name), "exec"
            )
            plan[sidecar(name)] = target
        elif name == python:
            # Python follows links to find its prefix, and would leave this one.
            beside = f"/{sidecar(name).rpartition('/')[2]}"
            plan[name] = file_node(stub(beside, member.owner.platform.processor), "exec")
            plan[sidecar(name)] = target
        else:
            plan[name] = _copy(name, member) or target
    for path in closure:
        for name, script in replacement_scripts(path, view).items():
            if name in view and view[name].owner is path:
                plan[name] = file_node(script, "exec")
    plan |= store_directory(closure, launchers.view_launch_script([p.manifest for p in closure]))
    if (platform := closure[-1].platform).loader:
        folders, loader = shlex.join(platform.library_dirs), shlex.quote(platform.loader)
        script = render("export", "store-exec", library_dirs=folders, loader=loader)
        plan |= {"bin": DIRECTORY, "bin/store-exec": file_node(script, "exec")}
    if PYTHON in view:
        plan |= startup_hook_files(platform) | python3path_files(platform)
        # Else the name would find the host's pip, which installs for the host's Python.
        for name in sorted({"bin/pip", "bin/pip3"} - view.keys()):
            plan[name] = file_node(script_trampoline(name, PYTHON) + _RUN_PIP, "exec")
    return plan | search_directories(closure, view, locate)


def store_directory(packages: Iterable[Package], launch_script: bytes) -> TreePlan:
    """Return a merged prefix's `.store`, where each dependency's link leads back to the prefix."""
    links = {f"{GENERATED}/deps/{path.name}": link_node("../..") for path in packages}
    return links | {LAUNCH_FILE: file_node(launch_script)}


def _host_view(closure: Sequence[StorePath]) -> View:
    """Merge `closure` for use outside the sandbox. The GPU driver's libraries are left out."""
    platform = closure[-1].platform
    view = {n: m for n, m in merge([closure]).items() if not hides_driver(n, platform.library_dirs)}
    if platform.loader and any(path.manifest.derivation.toolchain.compilers for path in closure):
        # The prefix is the compilers' sysroot.
        view.setdefault("usr", Member(Entry("link", "."), closure[-1], "usr"))
    return view


def _python_program(view: View) -> str:
    """Return the name of the ELF file that `bin/python3` leads to, or ''."""
    name = PYTHON
    for _ in range(40):
        if name not in view or view[name].entry.kind != "link":
            break
        name = link_target(name, view[name].entry.value)[1]
    if not (member := view.get(name)) or member.entry.kind != "exec" or sidecar(name) in view:
        return ""
    return name if read_head(f"{member.owner.location}/{member.source}", 4) == b"\x7fELF" else ""


def _python_modules(view: View, near: Container[StorePath]) -> set[str]:
    """Return the Python modules that are to be files in the view, and not links.

    Coverage tools and debuggers tell the user's code from installed code by its real path.
    """
    if PYTHON not in view:
        return set()
    return {
        name
        for name, (entry, owner, _) in view.items()
        if name.endswith(".py") and name.startswith("lib/python3")
        if entry.is_file and not entry.sites and owner in near
    }


def _needs_loader(name: str, member: Member[StorePath]) -> bool:
    """Whether it is an ELF program that the host's loader cannot start, with no trampoline yet."""
    (entry, owner, source), base = member, name.rpartition("/")[2]
    if entry.kind != "exec" or not owner.platform.loader or base[0] == "." or ".so" in base:
        return False
    from store.base.elf import read_elf

    elf = read_elf(f"{owner.location}/{source}", owner.platform.cpu.elf_machine)
    return bool(elf and elf.is_program)


def _whole_folders(view: View, modules: Container[str]) -> set[str]:
    """Return the directories that can be one link each, which saves a view most of its entries.

    Below such a link, `..` leaves the view. So none of them may hold a program, a library or
    another file that finds things by a path relative to itself.
    """
    divided: set[str] = set()
    for name, (entry, owner, source) in reversed(view.items()):
        parent, _, base = name.rpartition("/")
        if parent and (
            name in divided
            or name in modules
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


def _copy(name: str, member: Member[StorePath]) -> Node | None:
    """Return a file for what must lie in the prefix itself, and None where a link serves.

    A program that looks for its own file would find only its own package. And ld reads the
    absolute names in libc.so as the sysroot's only if that file lies there.
    """
    entry, owner, source = member
    if entry.size >= _COPIED_SIZE or entry.sites or source != name:
        return None
    file = f"{owner.location}/{source}"
    if name.endswith((".so", ".a")):
        wanted = bool(owner.platform.loader) and b"\0" not in read_bytes(file)
    else:
        wanted = entry.kind == "exec" and name.startswith(_PROGRAMS) and "/." not in name
    return Node(entry, file) if wanted else None
