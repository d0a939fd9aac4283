"""Check a build's finished output before it becomes a store path."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

import msgspec

from derivations.derivation import Step
from derivations.file_tree import Tree
from derivations.plan.already_installed_packages import python_projects_of
from sandbox.spec import Bind
from store.base import disk
from store.base.untrusted_directories import move_into
from store.build.dependency_store_paths import InputPaths, build_of
from store.build.resumable_attempt import Attempt
from store.build.unpack_sources import copy_input
from store.context import Context
from store.errors import StoreError
from store.objects.embedded_prefixes import sandbox_prefix
from store.objects.local_store import Store
from store.objects.manifest import GENERATED, Manifest, in_listing_order
from store.objects.merge_environment_variables import apply, prepend
from store.objects.relocate import Place, relocate
from store.objects.store_path import StorePath, unregistered_path
from store.stage.sandbox_job import Job


def require_outputs(step: Step, tree: Tree) -> None:
    wanted = step.derivation.check.outputs
    if missing := [p for p in wanted if not any(fnmatchcase(n, p.rstrip("/")) for n in tree)]:
        raise StoreError(
            "missing-output",
            f"{step.name} ended without {', '.join(missing)}, which {step.recipe_path} requires",
            f"see `store log {step.name}` for the part that was skipped",
        )


def require_compilers(step: Step, directories: Sequence[str]) -> None:
    """Raise StoreError unless each compiler that the recipe declares is in one of `directories`."""
    for name in step.derivation.toolchain.compilers:
        if not any(os.path.lexists(f"{directory}/{name}") for directory in directories):
            raise StoreError(
                "missing-output",
                f"{step.recipe_path} lists the compiler {name}, which {step.name} does not have",
                "give its path within the package or its requires, such as bin/cc",
            )


def check_python_packages(
    step: Step, out: str, closure: Sequence[StorePath], warn: Callable[[str], None]
) -> None:
    """Raise StoreError if a Python package in `out` needs one that `closure` does not have.

    Warn if the recipe is taken to provide a Python project, and installs no Python package. Lock
    files above it would leave out that project's wheel, and nothing would take its place.
    """
    if any(os.path.isdir(f"{out}/{d}") for d in step.derivation.platform.python_dirs):
        # Its libraries take longer to import than a small build takes to stage.
        from store.build.check_python_requirements import require_requirements

        require_requirements(step, out, closure)
        return
    for registry, name in python_projects_of(step.recipe):
        if registry not in step.recipe.provides:
            warn(
                f"{step.recipe_path} is taken to provide the Python project {name}, but "
                f"installs no Python package; add `provides.{registry} = []` to it"
            )


def run_check(
    context: Context,
    step: Step,
    inputs: InputPaths,
    manifest: Manifest,
    tree: Tree,
    attempt: Attempt,
) -> None:
    """Run the recipe's check against the output, which it sees read-only and at a random path."""
    context.reporter.step(step.name, "checking")
    output = unregistered_path(manifest, in_listing_order(tree), attempt.out)
    elsewhere = {path.name: sandbox_prefix(path.name) for path in inputs.run}
    place = Place(f"/check/{os.urandom(8).hex()}", elsewhere)
    with context.store.scratch() as scratch, _relocated(context.store, output, place, scratch):
        inside = f"{place.root}/{manifest.path}"
        with_itself = msgspec.structs.replace(inputs, run=[*inputs.run, output])
        out = Bind(output.location, inside)
        build = build_of(context.store, step.derivation, with_itself)
        build = build.with_fields(script=step.derivation.check.script)
        job = Job(context, step, build, f"{scratch}/sandbox", out, attempt.lease)
        # A check uses the package, so it gets the variables that no build sees.
        for path in with_itself.run:
            if run := path.manifest.derivation.run:
                apply(job.variables, run.environment, "/usr")
        # This tells its launchers to keep those, and not to set them for the output alone.
        job.variables["STORE_CHECKED"] = inside
        prepend(job.variables, "PATH", ["/store/bin", f"{inside}/bin"])
        # The user's packages come before /usr, so Python imports the files that have been moved.
        site_packages = output.platform.site_packages
        os.makedirs(user_packages := f"{job.build}/home/.local/{site_packages}")
        line = f"import site; site.addsitedir({f'{inside}/{site_packages}'!r})\n"
        disk.write_new(f"{user_packages}/check.pth", line.encode())
        os.mkdir(f"{job.directory}/build/src")
        for number, origin in enumerate(step.check_files):
            assert origin.host
            copy_input(origin.host, f"{scratch}/{number}")
            # Its own mode is not in the id.
            os.chmod(f"{scratch}/{number}/{origin.input.name}", 0o755)
            move_into(f"{scratch}/{number}", f"{job.directory}/build/src")
        disk.write_new(f"{job.directory}/job/script", step.derivation.check.script.encode())
        job.run("check", ["/usr/bin/bash", "-euo", "pipefail", "/store/job/script"])


@contextlib.contextmanager
def _relocated(store: Store, output: StorePath, place: Place, scratch: str) -> Iterator[None]:
    """Relocate `output` to `place` for the block, and then put its sealed files back.

    Few files change, so this costs far less than a copy of the whole tree.
    """
    directory, manifest = output.location, output.manifest
    try:
        for number, (name, entry) in enumerate(output.tree.items()):
            if entry.sites:
                disk.link_or_copy(f"{directory}/{name}", aside := f"{scratch}/sealed-{number}")
                output.sealed_files[name] = aside
        relocate(directory, manifest, output.tree, store.references(manifest), place)
        yield
    finally:
        disk.remove_tree(f"{directory}/{GENERATED}")
        for name, aside in output.sealed_files.items():
            os.replace(aside, f"{directory}/{name}")
