"""Plan the top of an export: bin, lib, init scripts and a module, as links to store paths.

Each backend (CPU, CUDA, ROCm) has a whole merged prefix, `.store/<backend>`. Top directories show
the CPU's, and lead to the others through `scram_<backend>`.
"""

import os
import posixpath
import shlex
from collections.abc import Callable, Mapping, Sequence

from derivations.gpu_backends import LIBRARY_BACKEND
from derivations.plan.gpu_target_checks import model_name
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Environment
from store.base.detect_directory_kind import VIEW_RECORD
from store.base.shell_syntax import TOP, csh_lines, sh_lines
from store.base.templates import render
from store.errors import StoreError
from store.export.environment_module_files import module_files
from store.export.init_scripts import csh_init, sh_init, text_of
from store.export.relocation import relocation_files
from store.export.scram_tool_files import ROOT_VARIABLE
from store.objects.generated_trees import (
    DIRECTORY,
    Node,
    TreePlan,
    file_node,
    link_node,
    nested,
    recorded,
)
from store.objects.launch.launcher_script import (
    EXEC_PROGRAM,
    launch_script,
    program_stub,
    variable_lines,
)
from store.objects.launch.shebang_line import has_trampoline, with_trampoline
from store.objects.manifest import GENERATED, LAUNCH_FILE
from store.objects.merge_environment_variables import add
from store.objects.store_path import StorePath
from store.views.choose_gpu_backend import Closures, choose_script, split_by_backend
from store.views.environment_variables import (
    CACHE_LIST,
    cache_variables,
    for_a_shell,
    host_functions,
    host_lines,
    root_variables,
    view_variables,
)
from store.views.launchers import compiler_names, program_lines
from store.views.symlink_prefix import linked_prefix

_OWN_PROGRAMS = ("bin/store-backend", EXEC_PROGRAM, "bin/store-relocate")


def plan_view(
    goals: Sequence[StorePath],
    closure: Sequence[StorePath],
    locations: Mapping[str, str],
    project: str = "",
) -> TreePlan:
    """Plan a relocatable merged prefix (view) for the packages `goals`.

    `locations` maps the relative path of each member of `closure` to where it will lie: absolute,
    or relative to the view. Nothing needs to lie there yet. The module is named for `project`, if
    any. Raises StoreError if two files collide.
    """
    closures = split_by_backend(goals, closure)
    for path in closure:
        for name in filter(path.tree.__contains__, _OWN_PROGRAMS):
            raise StoreError(
                "collision", f"{path.name} holds {name}, which a view needs", "rename that file"
            )

    def locate(path: StorePath, top: str) -> str:
        return posixpath.join(top, locations[path.path])

    within = {path for path in closure if locations[path.path] == path.path}
    plan: TreePlan = {}
    prefixes: dict[str, TreePlan] = {}
    for backend, part in closures.items():
        if twin := next((other for other in prefixes if closures[other] == part), None):
            prefixes[backend], plan[f"{GENERATED}/{backend}"] = prefixes[twin], link_node(twin)
        else:
            prefixes[backend] = linked_prefix(part, lambda path: locate(path, "../.."), within)
            plan |= nested(f"{GENERATED}/{backend}", prefixes[backend])
    plan |= _top_directories(prefixes, closures["cpu"])
    variables = {}
    for backend, part in closures.items():
        everywhere = root_variables(closure, lambda p: locate(p, TOP))
        prefix = f"{TOP}/{GENERATED}/{backend}"
        variables[backend] = everywhere | view_variables(part, prefix, lambda p: locate(p, TOP))
        add(variables[backend], _python_paths(backend, prefixes, closure[-1]))
    # An area's tool files have their paths written out, and it is never moved.
    tools: Environment = {}
    if goals[0] in within:
        tools[ROOT_VARIABLE] = TOP
        plan |= relocation_files(closure, plan)
    plan |= _scripts(goals[0], project, closures, variables, tools)
    places = {path.path: locations[path.path] for path in closure}
    return recorded(
        plan, VIEW_RECORD, [goal.path for goal in goals], list(closures), places, project
    )


def _top_directories(prefixes: Mapping[str, TreePlan], cpu: Sequence[StorePath]) -> TreePlan:
    """Plan the view's top directories, such as `lib` and `include`.

    They are real directories, because CMake installs a link to a directory as a link.
    """
    platform = cpu[-1].platform
    tops = {name for name, node in prefixes["cpu"].items() if node == DIRECTORY and "/" not in name}
    real = {"bin", "lib"} | tops - {platform.name, "modulefiles", "init.sh", "init.csh"}
    backend_links: TreePlan = {}
    for backend, prefix in prefixes.items():
        for directory in ("lib", *platform.python_dirs):
            if directory in prefix:
                parts = directory.split("/")
                real |= {"/".join(parts[: count + 1]) for count in range(len(parts))}
                if backend != "cpu":
                    text = f"{'../' * len(parts)}{GENERATED}/{backend}/{directory}"
                    backend_links[f"{directory}/scram_{backend}"] = link_node(text)
    plan = dict.fromkeys(sorted(real), DIRECTORY)
    for name in prefixes["cpu"]:
        if name.rpartition("/")[0] in real and name not in real and not name.startswith("bin/."):
            plan[name] = link_node(f"{'../' * name.count('/')}{GENERATED}/cpu/{name}")
    # A library that is loaded through one of these links seeks its dependencies from here.
    plan |= {f"{GENERATED}/deps/{path.name}": link_node("../cpu") for path in cpu}
    launchers = {
        name: _launcher(name, prefixes, platform)
        for prefix in prefixes.values()
        for name in _programs(prefix, cpu)
    }
    return plan | backend_links | launchers


def _launcher(name: str, prefixes: Mapping[str, TreePlan], platform: Platform) -> Node:
    """Return a launcher that starts the CPU, CUDA or ROCm build of `name`, as suits the host.

    A script that all backends share stays a script, so that it can also be read, and sees the name
    of a link to it.
    """
    node, *others = (_followed(prefix, name) for prefix in prefixes.values())
    is_shared = node and all(other and other.entry == node.entry for other in others)
    if node and is_shared and isinstance(node.content, str):
        if has_trampoline(node.content):
            return node
        if script := with_trampoline(name, node.content):
            return file_node(script, "exec")
    return file_node(program_stub(platform, name, name, is_elf=False), "exec")


def _followed(prefix: TreePlan, name: str) -> Node | None:
    """Return the node `name`, or the one beside it if it is a link to that."""
    node = prefix.get(name)
    return prefix.get(f"bin/{node.entry.value}") if node and node.entry.kind == "link" else node


def _programs(prefix: TreePlan, closure: Sequence[StorePath]) -> list[str]:
    others = {n for p in closure for n, e in p.tree.items() if e.kind in ("file", "dir")}
    return [
        name
        for name, node in prefix.items()
        if posixpath.dirname(name) == "bin" and name[4] != "." and node.entry.kind != "dir"
        if name not in others
    ]


def _python_paths(backend: str, prefixes: Mapping[str, TreePlan], path: StorePath) -> Environment:
    """Return the variables with which a Python outside the view finds the view's packages.

    PYTHON3PATH is for CMS's Python. PYTHONPATH would reach the host's Python programs too.
    """
    directories = path.platform.python_dirs
    own = [f"{TOP}/{f}/scram_{backend}" for f in directories if f in prefixes[backend]]
    plain = [f"{TOP}/{f}" for f in directories if f in prefixes["cpu"]]
    return {"PYTHON3PATH": tuple(plain if backend == "cpu" else own + plain)}


def _scripts(
    first: StorePath,
    project: str,
    closures: Closures,
    launched: Mapping[str, Environment],
    tools: Environment,
) -> TreePlan:
    """Plan the view's launch script, init scripts and modules.

    The children of a launched program keep its backend. After an init script, each program that the
    shell starts chooses again.
    """
    interactive = {
        backend: {
            **for_a_shell(variables, closures[backend]),
            **tools,
            "PATH": _through_launchers(variables["PATH"], backend),
        }
        for backend, variables in launched.items()
    }

    host = host_functions()
    csh = [text_of("choose-backend.csh").rstrip()]
    caches = {backend: cache_variables(part) for backend, part in closures.items()}
    for backend, variables in interactive.items():
        csh += [f"if ($store_backend[1] == {backend}) then", *csh_lines(variables)]
        csh += [
            *(render("export", "set-kernel-cache.csh", name=n).decode() for n in caches[backend]),
            "endif",
        ]
    sh = [
        text_of("choose-backend.sh").rstrip(),
        *_by_backend(closures, lambda b: sh_lines(interactive[b])),
    ]
    return {
        f"{GENERATED}/choose": file_node(choose_script(closures)),
        LAUNCH_FILE: file_node(_launch_script(closures, launched)),
        "bin/store-backend": file_node(render("export", "store-backend"), "exec"),
        "init.sh": file_node(sh_init("init.sh", VIEW_RECORD, sh, host)),
        "init.csh": file_node(csh_init("init.csh", VIEW_RECORD, csh)),
        **module_files(first, project, interactive, caches),
    }


def _launch_script(closures: Closures, variables: Mapping[str, Environment]) -> bytes:
    """Return an export's launcher, which chooses the CPU, CUDA or ROCm prefix for the host."""
    manifests = {backend: [path.manifest for path in part] for backend, part in closures.items()}

    def lines(backend: str) -> list[str]:
        setting = variable_lines(variables[backend], to_front=True)
        if caches := " ".join(cache_variables(closures[backend])):
            setting = [*setting, f"[ -z \"$store_is_model\" ] || store_set {CACHE_LIST} '{caches}'"]
        return [*setting, "store_top=$store_prefix", *program_lines(manifests[backend])]

    compilers = compiler_names(manifest for part in manifests.values() for manifest in part)
    named = ["bin/python", "bin/python3*", *(shlex.quote(f"bin/{name}") for name in compilers)]
    record = render(
        "export",
        "launcher-backend-choice.sh",
        backends=shlex.quote(" ".join(name for name in closures if name != "cpu")),
        model=model_name(),
        model_backend=LIBRARY_BACKEND,
        named="|".join(named),
        body="\n".join([host_functions(), *_by_backend(closures, lines)]),
    )
    platform = closures["cpu"][-1].platform
    return launch_script(platform, [TOP], [os.fsdecode(record)], platform.loader)


def _by_backend(closures: Closures, lines: Callable[[str], list[str]]) -> list[str]:
    """Return sh code that runs the chosen backend's `host_lines`, and then its `lines`."""
    code = ["case $store_backend in"]
    for backend, part in closures.items():
        code += [f"{backend})", *host_lines(part), *lines(backend), ";;"]
    return [*code, "esac"]


def _through_launchers(path: str | tuple[str, ...], backend: str) -> str | tuple[str, ...]:
    old, new = f"{TOP}/{GENERATED}/{backend}/bin", f"{TOP}/bin"
    return path.replace(old, new, 1) if isinstance(path, str) else (new, *path[1:])
