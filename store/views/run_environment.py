"""The environment in which `store run` starts a command."""

import os
from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence

import msgspec

from store.base import disk
from store.base.templates import render
from store.errors import StoreError
from store.objects import merge_environment_variables
from store.objects.generated_trees import TreePlan, file_node, make_read_only, write_tree
from store.objects.local_store import Store
from store.objects.store_path import StorePath
from store.repeat_run.record import ask_host
from store.views.choose_gpu_backend import choose, split_by_backend
from store.views.environment_variables import (
    cache_variables,
    for_a_shell,
    host_functions,
    host_lines,
    view_variables,
)
from store.views.view_cache import cached_view, write_view


class _LinkedView(msgspec.Struct, frozen=True):
    closure: Sequence[StorePath]
    # The paths below this root share their files with the view.
    root: str = ""


def host_closure(
    store: Store, paths: Sequence[StorePath], inherited: MutableMapping[str, str]
) -> Sequence[StorePath]:
    """Return `paths` and their dependencies, for the one of CPU, CUDA and ROCm that suits us."""
    closures = split_by_backend(paths, store.closure(paths))
    return closures[choose(closures, _with_path(inherited))]


def environment_of(
    store: Store, closure: Sequence[StorePath], inherited: MutableMapping[str, str]
) -> ChainMap[str, str]:
    """Return the environment for `closure`. Its first map has what is set on top of `inherited`."""
    variables = _with_path(inherited)
    if lines := host_lines(closure):
        variables |= _set_by(lines, [*cache_variables(closure), "LD_PRELOAD"], variables)
    prefix = linked_view(store, closure)
    wanted = view_variables(closure, prefix, lambda path: path.location)
    merge_environment_variables.apply(variables, for_a_shell(wanted, closure))
    return variables


def make_views(store: Store, paths: Sequence[StorePath]) -> None:
    """Merge `paths` and their dependencies into a cached prefix for each of CPU, CUDA and ROCm.

    Raises StoreError if they cannot share one.
    """
    for closure in split_by_backend(paths, store.closure(paths)).values():
        linked_view(store, closure)


def remake_view(store: Store, directory: str, closure: Sequence[StorePath]) -> None:
    """Atomically replace the cached merged prefix at `directory` with a new one of `closure`."""
    with store.making(os.path.basename(directory)), store.scratch() as scratch:
        new = f"{scratch}/new"
        make_read_only(new, write_view(new, _plan(_LinkedView(closure, store.root)), closure))
        disk.commit(new, directory, disk.swap_directories)
        os.chmod(directory, 0o555)


def _plan(view: _LinkedView) -> TreePlan:
    from store.views.symlink_prefix import linked_prefix

    near = {path for path in view.closure if path.root == view.root}
    plan = linked_prefix(view.closure, lambda path: path.location, near)
    # Installers refuse to write for a Python whose standard library has this file (PEP 668).
    if (library := f"lib/python{view.closure[-1].platform.python}") in plan:
        refusal = render("views", "externally-managed.ini")
        plan[f"{library}/EXTERNALLY-MANAGED"] = file_node(refusal)
    return plan


def linked_view(store: Store, closure: Sequence[StorePath]) -> str:
    """Return the merged prefix. It is made of links, so the closure may lie on any file system."""
    try:
        return cached_view(store, _plan, _LinkedView(closure, store.root), closure)
    except StoreError as error:
        if error.reason != "read-only-store":
            raise
    # It goes with this process's workspace.
    directory = f"{store.workspace.scratch()}/view"
    make_read_only(directory, write_tree(directory, _plan(_LinkedView(closure))))
    return directory


def _with_path(inherited: MutableMapping[str, str]) -> ChainMap[str, str]:
    return ChainMap({"PATH": inherited.get("PATH", os.defpath)}, inherited)


def _set_by(lines: list[str], names: list[str], variables: Mapping[str, str]) -> dict[str, str]:
    printing = "printf '%s\\0' " + " ".join(f'"${{{name}-}}"' for name in names)
    setting = render("objects", "variables.sh").decode()
    script = "\n".join([setting, host_functions(), *lines, printing]).encode()
    values = ask_host(script, variables).split(b"\0")
    return {name: os.fsdecode(value) for name, value in zip(names, values, strict=False) if value}
