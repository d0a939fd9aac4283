"""Keep the builder's processor out of what is built, although a build gives `-march=native`.

A compiler's wrapper replaces such flags on its command line. gcc and clang are also told to drop
them, which covers response files and a compiler that is called by its full path. Each of the three
then writes `NOTE`, from which the user is warned.
"""

import os
import re
from collections.abc import Iterable

from derivations.derivation import Derivation, Step
from derivations.plan.host_processor import NATIVE_FLAG, host_processor
from store.base import disk
from store.base.templates import render
from store.context import Context
from store.errors import StoreError
from store.objects.dependency_seen_by_build import StagedPackage
from store.objects.generated_trees import TreePlan, file_node

NOTE = "/tmp/.store-native"
_GCC_FILE = re.compile(r"(lib/gcc/[^/]+)/[^/]+/(specs|crtbegin\.o)")
_INCLUDE_SPECS = b"""
*self_spec:
+ %:include(%:if-exists-else(/store/job/native.specs /dev/null)) %(store_native)

"""


def gcc_specs(packages: Iterable[StagedPackage]) -> TreePlan:
    """Plan the files that make each gcc in `packages` read /store/job/native.specs, if any."""
    plan = TreePlan()
    for package in (package for package in packages if package.toolchain.compilers):
        for found in filter(None, map(_GCC_FILE.fullmatch, package.tree)):
            # gcc reads this one after its own, but only below the prefix that it was built for.
            plan[f"{found[1]}/specs"] = file_node(_INCLUDE_SPECS)
            if found[2] == "specs" and package.tree[found[0]].is_file:
                own = disk.read_bytes(package.files.original(found[0]))
                plan[found[0]] = file_node(own + _INCLUDE_SPECS)
    return plan


def native_variables(derivation: Derivation) -> dict[str, str]:
    """Return variables that stop clang, and gcc on aarch64, from obeying `-march=native`."""
    flags = "--(offload|cuda-gpu)-arch=native"
    variables = {}
    if not derivation.processor:
        flags += f"|{NATIVE_FLAG}.*"
        variables["GCC_CPUINFO"] = "/dev/null"
    # The sign # keeps clang from printing each edit.
    return variables | {"CCC_OVERRIDE_OPTIONS": f"#s/^({flags})$/-fproc-stat-report={NOTE}/"}


def prepare_native_flags(derivation: Derivation, job: str) -> None:
    """Write a gcc specs file that drops `-march=native` into `job`, the sandbox's /store/job.

    A build that is meant for this machine's processor gets none. Raises StoreError if it is meant
    for another processor, as on a cluster or in an audit.
    """
    if not derivation.processor:
        disk.write_new(f"{job}/native.specs", render("stage", "native.specs", note=NOTE))
    elif derivation.processor != host_processor():
        raise StoreError(
            "other-processor",
            f"{derivation.name} was planned for the processor {derivation.processor}, "
            f"and this machine has {host_processor()}",
            "build it on such a machine, or remove `native = true` and the project's native flags",
        )


def warn_of_native_flags(context: Context, step: Step, tmp: str) -> None:
    """Warn if the build `step` gave a compiler `-march=native`. `tmp` was the build's /tmp."""
    if os.path.lexists(note := tmp + NOTE.removeprefix("/tmp")):
        disk.remove_tree(note)
        context.reporter.warn(
            f"{step.name} gave a compiler -march=native or a flag like it, and got code for the "
            f"platform instead. To compile for this machine's CPU, set `native = true` under "
            f"[build] in {step.recipe_path}. A build sees no GPU, so it must name its GPU targets"
        )
