"""The environment in which `store run` starts a command."""

import os
from collections.abc import Mapping, Sequence

from derivations import canonical
from store.base.templates import render
from store.errors import StoreError
from store.objects.local import Store
from store.objects.path import StorePath
from store.objects.place import freeze
from store.views import environment
from store.views.backends import choose, split_by_backend
from store.views.prefix import run_view
from store.views.variables import cache_variables, host_lines, view_variables

_LAYOUT = 1


def run_environment(
    store: Store, paths: Sequence[StorePath], inherited: Mapping[str, str]
) -> dict[str, str]:
    variables = {"PATH": os.defpath, **inherited}
    closures = split_by_backend(paths, store.closure(paths))
    closure = closures[choose(closures, variables)]
    if lines := host_lines(closure):
        variables |= _set_by(lines, [*cache_variables(closure), "LD_PRELOAD"], variables)
    prefix = _view(store, closure)
    environment.update(variables, view_variables(closure, prefix, lambda path: path.location))
    return variables


def _view(store: Store, closure: Sequence[StorePath]) -> str:
    """Hard links can't reach a reference area on another file system, and copies take gigabytes."""
    borrowed = any(path.root != store.root for path in closure)
    try:
        return _linked_view(store, closure) if borrowed else run_view(store, closure)
    except StoreError as error:
        if error.reason != "read-only-store":
            raise
    # It goes with this process's workspace.
    _write_linked_view(closure, folder := f"{store.workspace.scratch()}/view")
    return folder


def _write_linked_view(closure: Sequence[StorePath], folder: str) -> None:
    from store.views.layout import write_layout
    from store.views.linked import linked_prefix
    from store.views.record import tree_of

    write_layout(folder, layout := linked_prefix(closure, lambda path: path.location))
    freeze(folder, tree_of(layout))


def _linked_view(store: Store, closure: Sequence[StorePath]) -> str:
    places = [(path.location, path.manifest.content) for path in closure]
    key = canonical.digest("linked", [_LAYOUT, places])
    return store.cached_folder("views", key, lambda folder: _write_linked_view(closure, folder))


def _set_by(lines: list[str], names: list[str], variables: Mapping[str, str]) -> dict[str, str]:
    import subprocess

    printing = "printf '%s\\0' " + " ".join(f'"${{{name}-}}"' for name in names)
    script = render("views", "host.sh") + "\n".join([*lines, printing]).encode()
    values = subprocess.check_output(["/bin/sh"], input=script, env=variables).split(b"\0")
    return {name: os.fsdecode(value) for name, value in zip(names, values, strict=False) if value}
