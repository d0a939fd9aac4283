"""Plan a merged prefix, with one bin and one lib for many packages, as links to store paths."""

import os
import posixpath
import re
import shlex
from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from derivations.file_tree import Entry, Tree
from store.base.disk import read_bytes, read_head
from store.base.templates import render
from store.objects.generated_trees import DIRECTORY, Node, TreePlan, file_node, link_node, twin_node
from store.objects.launch.elf_stub import is_stub_content
from store.objects.launch.launcher_script import EXEC_PROGRAM, program_stub, sidecar, stub_settings
from store.objects.launch.python_search_path import PYTHON, PYTHON_LINK, startup_hook_files
from store.objects.launch.shebang_line import script_trampoline
from store.objects.manifest import GENERATED, LAUNCH_FILE
from store.objects.merge_environment_variables import directory_variables
from store.objects.old_formats.read_old_store_paths import replacement_scripts
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import PYTHON_HOME_SCHEME
from store.views import launchers
from store.views.environment_variables import hides_driver, launcher_only_variables
from store.views.link_pin_directories import pin_outlines
from store.views.merge_and_collision_rules import Member, Package, View, link_target, merge
from store.views.python3path_variable import python3path_files
from store.views.shared_library_lookup import search_directories

# What gdb and valgrind need where the platform has its own loader.
_DEBUGGING_FILES = ("gdbinit", "valgrind.supp")
_TO_PREFIX = link_node("../..")
_COPIED_SIZE = 1 << 18
_LINKER_SCRIPT = re.compile(rb"[^\0]*\b(GROUP|INPUT)\s*\([^\0]*\Z")
_RUN_PIP = b"import runpy\n\nrunpy.run_module('pip', run_name='__main__')\n"


def linked_prefix(
    closure: Sequence[StorePath],
    locate: Callable[[StorePath], str],
    near: Container[StorePath] = (),
) -> TreePlan:
    """Plan one prefix that holds all the files of `closure`, mostly as symbolic links.

    `locate` gives each store path's location: absolute, or relative to this prefix. The paths in
    `near` lie on this prefix's file system, so their files can be hard-linked.
    """
    outlines = pin_outlines(closure)
    view = _host_view(closure, outlines)
    modules = _python_modules(view, near)
    whole, python = _whole_directories(view, modules), _python_program(view)
    launched = _programs_that_need_variables(closure, view) - {python}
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
        elif (owner.platform.loader or name in launched) and _is_bare_program(name, member):
            plan[name] = file_node(program_stub(owner.platform, name), "exec")
            plan[sidecar(name)] = target
        elif name == python:
            # Python follows a link to a file to find its prefix, and would leave this one. It
            # does not follow a link to a directory.
            directory, _, base = source.rpartition("/")
            plan[PYTHON_LINK] = link_node(f"{place}/{directory}")
            program = program_stub(owner.platform, name, f"{PYTHON_LINK}/{base}")
            plan[name] = file_node(program, "exec")
        else:
            plan[name] = _copy(name, member, target.entry.value, near) or target
    for path in closure:
        for name, script in replacement_scripts(path, view).items():
            if name in view and view[name].owner is path:
                plan[name] = file_node(script, "exec")
    plan |= store_directory(closure, launchers.view_launch_script([p.manifest for p in closure]))
    if (platform := closure[-1].platform).loader:
        program = program_stub(platform, EXEC_PROGRAM, EXEC_PROGRAM, is_elf=False)
        plan |= {"bin": DIRECTORY, EXEC_PROGRAM: file_node(program, "exec")}
        plan |= {f"{GENERATED}/{n}": file_node(render("views", n)) for n in _DEBUGGING_FILES}
    plan[launchers.PROGRAMS_FILE] = file_node(_program_table(view, plan))
    if PYTHON in view:
        plan |= startup_hook_files(platform) | python3path_files(platform, at_start=False)
        # Else the name would find the host's pip, which installs for the host's Python.
        for name in sorted({"bin/pip", "bin/pip3"} - view.keys()):
            plan[name] = file_node(script_trampoline(name, PYTHON) + _RUN_PIP, "exec")
    # Coverage tools take the code whose real path lies in the home scheme for installed code, and
    # not the user's. So it leads to the modules that are no files of a view: to the pins' group, or
    # in an area to the whole platform.
    if PYTHON in view and PYTHON_HOME_SCHEME not in view:
        if (owner := view[PYTHON].owner) not in near:
            plan[PYTHON_HOME_SCHEME] = _link_from_lib(f"{locate(owner)}/../../..")
        elif outlines:
            plan[PYTHON_HOME_SCHEME] = _link_from_lib(f"{locate(list(outlines)[-1])}/../..")
    return plan | search_directories(closure, view, locate)


def store_directory(packages: Iterable[Package], launch_script: bytes) -> TreePlan:
    """Return a merged prefix's `.store`, where each dependency's link leads back to the prefix."""
    links = {f"{GENERATED}/deps/{path.name}": _TO_PREFIX for path in packages}
    return links | {LAUNCH_FILE: file_node(launch_script)}


def _link_from_lib(directory: str) -> Node:
    """Return a link in `lib` to `directory`, which is absolute or relative to the prefix."""
    return link_node(posixpath.normpath(posixpath.join("..", directory)))


def _host_view(closure: Sequence[StorePath], outlines: Mapping[StorePath, Tree]) -> View:
    """Merge `closure` for use outside the sandbox. The GPU driver's libraries are left out."""
    platform = closure[-1].platform
    merged = merge([closure], outlines)
    view = {n: m for n, m in merged.items() if not hides_driver(n, platform.library_dirs)}
    if platform.loader and any(path.manifest.derivation.toolchain.compilers for path in closure):
        # The prefix is the compilers' sysroot.
        view.setdefault("usr", Member(Entry("link", "."), closure[-1], "usr"))
    return view


def _followed(view: View, name: str) -> str:
    """Return the name that `name` leads to through the links of `view`."""
    for _ in range(40):
        if name not in view or view[name].entry.kind != "link":
            break
        name = link_target(name, view[name].entry.value)[1]
    return name


def _program_table(view: View, plan: TreePlan) -> bytes:
    """Return a sh `case` over the programs in `bin` that cannot simply be executed."""
    rows = []
    for name in view:
        if name.rpartition("/")[0] != "bin" or name.startswith("bin/."):
            continue
        node = plan.get(file := _followed(view, name))
        if not node or node.entry.kind != "exec":
            continue
        head = node.content if isinstance(node.content, bytes) else read_head(node.content, 1 << 15)
        if not head.startswith((b"#!", b"\x7fELF")):
            # The kernel refuses it, and a shell then takes it for a script.
            rows.append(f"{shlex.quote(name)}) store_before=: ;;")
        elif is_stub_content(head) and (settings := stub_settings(head)):
            stub = f"store_stub=$store_top/{shlex.quote(file)}"
            rows.append(f"{shlex.quote(name)}) {stub} {settings} ;;")
    naming = "store_name=${store_name:-$store_top/$store_program}"
    return os.fsencode("\n".join([naming, "case $store_program in", *rows, "esac", ""]))


def _python_program(view: View) -> str:
    """Return the name of the ELF file that `bin/python3` leads to, or ''."""
    name = _followed(view, PYTHON)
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


def _programs_that_need_variables(closure: Sequence[StorePath], view: View) -> set[str]:
    """Return the names in `bin`, if `closure` has a variable that a launcher must set."""
    has_directories = any(directory_variables(path.manifest) for path in closure)
    if not (has_directories or launcher_only_variables(closure)):
        return set()
    return {_followed(view, name) for name in view if name.startswith("bin/")}


def _is_bare_program(name: str, member: Member[StorePath]) -> bool:
    """Whether the file is an ELF program that we have not yet put behind a launcher."""
    (entry, owner, source), base = member, name.rpartition("/")[2]
    if entry.kind != "exec" or base[0] == "." or ".so" in base:
        return False
    from store.base.elf import read_elf

    elf = read_elf(f"{owner.location}/{source}", owner.platform.cpu.elf_machine)
    return bool(elf and elf.is_program)


def _whole_directories(view: View, modules: Container[str]) -> set[str]:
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
        if not any(f"{directory}/".startswith(f"{name}/") for directory in searched)
    }


def _copy(
    name: str, member: Member[StorePath], route: str, near: Container[StorePath]
) -> Node | None:
    """Return the file `member` if a merged prefix needs a real copy, or None if a link does.

    A program that looks for its own file would find only its own package. And ld reads the absolute
    names in libc.so as the sysroot's only if that file lies there. `route` is the link's text.
    """
    entry, owner, source = member
    file, is_small = f"{owner.location}/{source}", entry.size < _COPIED_SIZE
    if source != name or (entry.sites and not entry.binary):
        return None
    if name.endswith((".so", ".a")):
        wanted = is_small and bool(_LINKER_SCRIPT.match(read_bytes(file)))
    else:
        # A compiler's helpers are too large to copy into each view, and it tells them its prefix.
        is_helper = name.startswith("libexec/") and not entry.sites and (is_small or owner in near)
        is_program = is_helper or name.startswith(("bin/", "sbin/"))
        wanted = is_program and entry.kind == "exec" and "/." not in name
    if not wanted:
        return None
    return twin_node(entry, route, file) if entry.sites else Node(entry, file)
