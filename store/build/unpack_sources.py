"""Put a package's sources and patches into its build directory."""

import os

from derivations.derivation import Origin, Step
from derivations.file_hashing import file_digest, map_files
from derivations.sources.hash_local_files import HostInput
from store.base import disk
from store.base.untrusted_directories import make_directories, move_into
from store.build.patch_checks import checked_patch
from store.context import Context
from store.errors import StoreError
from store.fetch.unpack_source import (
    any_pointers,
    lfs_pointers,
    pointers_left,
    remove_excluded,
    unpack_source,
)
from store.objects.generated_trees import lay_out_without_files
from store.registries.download_build_inputs import fetch_source


def stage_sources(context: Context, step: Step, directory: str) -> None:
    """Create `directory` with all the sources of `step`. Later ones overwrite earlier ones."""
    os.mkdir(directory)
    pointers: list[str] = []
    released_pointers: list[str] = []
    for origin in step.sources:
        with context.store.scratch() as scratch:
            staged = stage_source(context, step, origin, scratch)
            if origin.input.kind in ("folder", "git"):
                found = lfs_pointers(staged, origin.host.files if origin.host else None)
                pointers += [os.path.join(origin.input.into, path) for path in found]
            else:
                found = any_pointers(staged)
                released_pointers += [os.path.join(origin.input.into, path) for path in found]
            remove_excluded(staged, origin.input.exclude)
            if origin.host:
                for sentence in origin.host.left_out:
                    context.reporter.event(step.name, sentence)
            move_into(staged, make_directories(directory, origin.input.into))
    if error := pointers_left(directory, pointers, step.recipe_path):
        raise error
    # Many releases hold pointers for test data that no build reads, so these only get a warning.
    if error := pointers_left(directory, released_pointers, step.recipe_path):
        context.reporter.warn(f"{error.message}; {error.hint}")


def stage_patches(step: Step, directory: str) -> None:
    """Create `directory`, with each patch in a numbered one. Raises InputError for a bad patch."""
    os.mkdir(directory)
    for number, patch in enumerate(step.patches):
        assert patch.host
        copy_input(patch.host, f"{directory}/{number:04}")
        file = f"{directory}/{number:04}/{patch.input.name}"
        disk.write_new(file, checked_patch(disk.read_bytes(file), patch.source.path))


def copy_input(host: HostInput, directory: str) -> None:
    """Copy a source from the host into the new `directory`, and check that it is still as hashed.

    A file that was listed without a digest is copied unchecked.
    """
    lay_out_without_files(host.tree, directory)

    def copy(name: str) -> None:
        entry, target = host.tree[name], f"{directory}/{name}"
        disk.copy_file(host.files[name], target, 0o755 if entry.kind == "exec" else 0o644)
        if entry.value and file_digest(target) != entry.value:
            raise StoreError(
                "input-changed", f"{host.files[name]} changed after it was hashed", "run again"
            )

    map_files(copy, list(host.files), lambda name: host.tree[name].size)


def stage_source(context: Context, step: Step, origin: Origin, scratch: str) -> str:
    """Unpack or copy the source `origin` of a build into `scratch`. Return its top directory."""
    directory, source = f"{scratch}/source", origin.source
    if origin.input.kind in ("folder", "file"):
        if origin.host:
            copy_input(origin.host, directory)
        else:
            os.mkdir(directory)
            target = f"{directory}/{origin.input.name}"
            disk.copy_file(fetch_source(context, step, origin), target, 0o644)
        return directory
    if origin.host:
        copy_input(origin.host, f"{scratch}/copy")
        archive = f"{scratch}/copy/{next(iter(origin.host.tree))}"
    else:
        archive = fetch_source(context, step, origin)
    label = f"{source.commit or source.label} (a source in {step.recipe_path})"
    return unpack_source(archive, directory, label, origin.input.kind == "git")
