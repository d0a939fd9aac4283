"""Projects of three shapes, whose store paths are registered with no build."""

import json
import os
from unittest import mock

import msgspec

from derivations.derivation import closure
from derivations.sources.hash_local_files import read_directory
from store import api
from store.base import disk
from store.build.dependency_store_paths import build_of, input_paths
from store.objects.manifest import Provenance, contents_digest, describe
from store.realise.resolve_names import resolve
from tests.support.driver import write_files

# For the package with a number, the numbers of those that it requires.
SHAPES = {
    "wide": lambda number: [],
    "deep": lambda number: [number - 1],
    "diamond": lambda number: [number // 2 * 2 - 2, number // 2 * 2 - 1],
}


def write_project(directory, shape, count):
    """`top` needs `count` packages. They all rest on `base`, and are built with `tool`."""
    requires = {
        f"p{number}": [f"p{below}" for below in SHAPES[shape](number) if below >= 0] or ["base"]
        for number in range(count)
    }
    needed = {name for names in requires.values() for name in names}
    requires["top"] = [name for name in requires if name not in needed] or ["base"]
    files = {
        "store.toml": 'packages = ["top"]\nrecipes = ["recipes"]\nflags.c = ["-O2"]',
        "recipes/base.toml": _recipe("base") + "options.edition = 1",
        "recipes/tool.toml": _recipe("tool") + 'toolchain.compilers = ["bin/cc"]',
    }
    for name, names in requires.items():
        lines = [f"requires = {json.dumps(names)}", 'build-requires = ["tool"]']
        lines.append('build.script = "echo $BASE_VERSION"')
        files[f"recipes/{name}.toml"] = _recipe(name) + "\n".join(lines)
    return write_files(directory, files)


def _recipe(name):
    return f'name = "{name}"\nversion = "1"\nbare = true\n'


def register_all(machine, project, overrides=()):
    """Give the store what building the project would leave. Returns the location of `top`."""
    with (
        machine.context(project=str(project)) as context,
        mock.patch.object(disk, "sync_file_system"),
    ):
        (top,) = resolve(context, api.Request(["top"], overrides=overrides))
        made = {}
        for step in closure([top]):
            made[step] = context.store.acquire(step.path) or _register(context.store, step, made)
        return made[top].location


def _register(store, step, made):
    inputs = input_paths(store, step, made)
    linked = [made[needed] for needed in step.needs("run")]
    unlinked = [path.reference for path in inputs.run if path not in linked]
    with store.scratch() as scratch, store.making(step.path):
        out = write_files(f"{scratch}/out", {f"share/{step.name}": step.name})
        tree = read_directory(str(out)).tree
        (out / "share" / step.name).chmod(0o444)
        os.utime(out / "share" / step.name, (disk.EPOCH, disk.EPOCH))
        manifest = msgspec.structs.replace(
            describe(step.derivation, tree, Provenance("built", finished=1)),
            references=tuple(path.reference for path in inputs.run if path in linked),
            unlinked=len(unlinked),
            unlinked_digest=contents_digest(unlinked),
            built_against=tuple(made[needed].reference for needed in step.needs()),
            build_key=build_of(store, step.derivation, inputs).key(),
        )
        write_files(store.root, {store.log_file(step.path): "built"})
        return store.register(str(out), manifest, tree)
