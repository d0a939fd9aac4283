"""Choose and mount the compile cache of a build.

A build can write anything into its cache. So each package has caches of its own: one for each
owner (see `derivations.plan.compile_cache_isolation`) and each set of compilers. Versions and
options share them.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator

from derivations import canonical
from derivations.derivation import Step
from derivations.plan.compile_cache_isolation import CATALOGUE_OWNER
from derivations.recipes.registries import rules_of
from sandbox.spec import Bind
from store.base import compile_caches, disk
from store.base.templates import render
from store.base.units import parse_size
from store.context import Context
from store.stage.build_inputs import Inputs
from store.stage.compiler_digest_for_ccache import toolchain_key

MOUNT = "/store/ccache"
# Only cached-compile.sh knows how to run ccache so that a hit is right. With the last two, a build
# that runs /usr/bin/ccache itself neither reads nor stores an object.
VARIABLES = {"CCACHE_DIR": MOUNT, "CCACHE_RECACHE": "1", "CCACHE_READONLY": "1"}


@contextlib.contextmanager
def mounted(context: Context, step: Step, inputs: Inputs, job: str) -> Iterator[list[Bind]]:
    """Yield the mount of the compile cache for the build `step`, or none if it has no compiler.

    `job` is the directory that the build sees as /store/job. Afterwards, the caches of other
    packages are removed if all together are over the size limit.
    """
    toolchain = toolchain_key(inputs)
    if not toolchain:
        yield []
        return
    top, limit = context.compile_caches_in, parse_size(context.settings.compile_cache_size)
    # A step that was not planned from recipes here shares its cache with no other.
    name = _name(step, step.owner or step.path, toolchain)
    try:
        with compile_caches.using(top, name) as directory:
            if not os.listdir(directory) and step.owner not in ("", CATALOGUE_OWNER):
                _copy_cache(top, _name(step, CATALOGUE_OWNER, toolchain), directory)
            _write_scripts(job, directory, limit)
            yield [Bind(directory, MOUNT, writable=True)]
    finally:
        compile_caches.trim(top, limit)


def _name(step: Step, owner: str, toolchain: str) -> str:
    # The name of a pin that is built from source may be cut short, so its project counts too.
    project = ""
    if step.sources and (source := step.sources[0].source).registry:
        project = rules_of(source.registry).package_of_source(source.registry_file)
    package = os.path.dirname(step.path), project
    digest = canonical.digest("compile", [package, owner, toolchain, step.derivation.processor])
    return f"{step.name}-{digest}"


def _copy_cache(top: str, name: str, target: str) -> None:
    """Start a project's compile cache as a copy of the one for the same built-in package.

    Everyone trusts the built-in recipes, so a patched torch need not be compiled from nothing.
    """
    if os.path.isdir(f"{top}/compile/{name}"):
        # What cannot be copied is only compiled again.
        with compile_caches.using(top, name) as source, contextlib.suppress(OSError):
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)


def _write_scripts(job: str, directory: str, limit: int) -> None:
    for name in ("cached-compile.sh", "cache-key.sh", "cache-miss.sh"):
        disk.write_new(f"{job}/{name}", render("stage", name), 0o555)
    umask = "002" if os.stat(directory).st_mode & stat.S_IWGRP else "022"
    settings = render("stage", "ccache.conf", kilobytes=str(max(1, limit // 1000)), umask=umask)
    disk.write_new(f"{job}/ccache.conf", settings)
