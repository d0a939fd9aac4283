"""Install an import's packages as their own installer would, and name what is left out."""

import os

import msgspec

from derivations.recipes.recipe import Environment
from store.base import disk
from store.base.untrusted_directories import make_directories
from store.build.install_conda import finish_conda
from store.build.install_debian import finish_debian
from store.imports.prefix import unpack_packages
from store.stage.job import Job

# The variables lie in the content, so that its digest covers them.
_VARIABLES = "etc/store"


def install_packages(job: Job, scratch: str) -> None:
    """Fill the job's `$out`. Raises StoreError where a package would be left broken."""
    step, out = job.step, job.out.host
    assert step.recipe.imports
    packages = unpack_packages(job.context, step, scratch, out, job.lease.ahead)
    finish = {"conda": finish_conda, "debian": finish_debian}.get(step.recipe.imports.registry)
    if finish and (variables := finish(job, packages)):
        data = msgspec.json.encode(variables, order="sorted") + b"\n"
        disk.write_new(f"{make_directories(out, _VARIABLES)}/{step.name}.json", data)


def installed_variables(out: str, name: str) -> Environment:
    """What the packages of the import `name`, which lies in `out`, set where they are used."""
    if os.path.isfile(file := f"{out}/{_VARIABLES}/{name}.json"):
        return msgspec.json.decode(disk.read_bytes(file), type=Environment)
    return {}
