"""Install conda, Debian or PyPI packages as their own installer would, and name what is omitted."""

import os
from contextlib import AbstractContextManager

import msgspec

from derivations.recipes.platforms import ImportFacts
from derivations.recipes.recipe import Environment
from store.base import disk
from store.base.untrusted_directories import make_directories
from store.objects.reusable_unpacked_layers import BuildLayers
from store.registries.apply_catalogue_fixes import adjust_files
from store.registries.interface import registry_named
from store.registries.post_install_context import Installation, Sandbox
from store.registries.unpack_all import unpack_packages
from store.stage.install_script_sandbox import has_shell, prefix_job
from store.stage.sandbox_job import Job

# The variables lie in the content, so that its digest covers them.
_VARIABLES = "etc/store"


def install_packages(job: Job, scratch: str, layers: BuildLayers) -> None:
    """Install the locked conda, Debian or PyPI packages of the build `job` into its `$out`.

    Its files are then shared with `layers`. Raises StoreError where a package would be left broken.
    """
    step, out = job.step, job.out.host
    assert step.recipe.imports
    registry = step.recipe.imports.registry

    def sandbox(name: str, writable: bool) -> AbstractContextManager[Sandbox]:
        if writable:
            layers.unshare()
        return prefix_job(job, name, writable)

    installation = Installation(
        step,
        unpack_packages(job.context, step, scratch, out, layers, job.lease.early_unpacker),
        out,
        job.out.inside,
        job.inputs.run,
        step.derivation.platform.imports.get(registry, ImportFacts()),
        job.context.reporter,
        sandbox if has_shell(job) else None,
    )
    installation.require_one_runtime()
    if variables := registry_named(registry).finish(installation):
        data = msgspec.json.encode(variables, order="sorted") + b"\n"
        disk.write_new(f"{make_directories(out, _VARIABLES)}/{step.name}.json", data)
    adjust_files(out, installation.facts)


def installed_variables(out: str, name: str) -> Environment:
    """Return the environment variables set by the registry packages installed in `out`.

    `name` is the name of the recipe that imports them.
    """
    if os.path.isfile(file := f"{out}/{_VARIABLES}/{name}.json"):
        return msgspec.json.decode(disk.read_bytes(file), type=Environment)
    return {}
