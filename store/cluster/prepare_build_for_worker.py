"""Prepare a planned build for a Dask worker that has neither its recipe nor its local files."""

import os
from collections.abc import Callable

from msgspec.structs import replace

from derivations.derivation import Origin, Step
from derivations.sources.hash_local_files import HostInput
from store.build.add_directory import add_tree
from store.build.unpack_sources import copy_input
from store.context import Context
from store.objects.store_path import StorePath


def pack(context: Context, step: Step) -> tuple[Step, StorePath | None]:
    """Prepare the build `step` to be sent to a Dask worker.

    Returns it without its indirect dependencies, and a store path that holds its local files.
    """
    with context.store.scratch() as directory:

        def gather(host: HostInput) -> HostInput:
            number = len(os.listdir(directory))
            # Flat and by digest, so that no name or link of a source can trouble `add_tree`.
            names = {name: host.tree[name].value for name in host.files}
            flat = HostInput(
                {digest: host.tree[name] for name, digest in names.items()},
                {digest: host.files[name] for name, digest in names.items()},
            )
            copy_input(flat, f"{directory}/{number}")
            return replace(host, files={n: f"{number}/{digest}" for n, digest in names.items()})

        packed = _with_hosts(step, gather)
        platform = step.derivation.platform.name
        inputs = (
            add_tree(context, directory, "host-inputs", "1", platform)
            if os.listdir(directory)
            else None
        )
    bare = tuple(
        (kind, Step(need.id, need.path, need.derivation, (), need.recipe, need.recipe_path))
        for kind, need in step.dependencies
    )
    return replace(packed, dependencies=bare), inputs


def unpack(step: Step, inputs: StorePath) -> Step:
    def place(host: HostInput) -> HostInput:
        return replace(host, files={n: f"{inputs.location}/{at}" for n, at in host.files.items()})

    return _with_hosts(step, place)


def _with_hosts(step: Step, change: Callable[[HostInput], HostInput]) -> Step:
    def changed(origins: tuple[Origin, ...]) -> tuple[Origin, ...]:
        return tuple(replace(o, host=change(o.host)) if o.host else o for o in origins)

    return replace(
        step,
        sources=changed(step.sources),
        patches=changed(step.patches),
        check_files=changed(step.check_files),
    )
