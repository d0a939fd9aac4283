"""The sandbox in which the install scripts of conda and Debian packages run.

Its /usr is the directory being installed, with all its dependencies linked in, as those scripts
expect one prefix.
"""

import contextlib
import os
from collections.abc import Iterator

import msgspec

from sandbox.spec import Bind, Link
from store.base.untrusted_directories import is_real_directory
from store.objects.manifest import GENERATED
from store.registries.post_install_context import BELOW
from store.stage.sandbox_job import Job
from store.views.merge_and_collision_rules import merge


class PrefixJob(Job):
    def mounts(self) -> tuple[Bind | Link, ...]:
        def moved(mount: Bind | Link) -> Bind | Link:
            if not f"{mount.inside}/".startswith("/usr/"):
                return mount
            return msgspec.structs.replace(mount, inside=BELOW + mount.inside.removeprefix("/usr"))

        return Bind(self.out.host, "/usr", self.out.writable), *map(moved, super().mounts())


def has_shell(job: Job) -> bool:
    own = os.path.lexists(f"{job.out.host}/bin/bash") and bool(job.inputs.visible)
    return own or any("bin/bash" in path.tree for path in job.inputs.visible)


@contextlib.contextmanager
def prefix_job(job: Job, name: str, writable: bool = False) -> Iterator[PrefixJob]:
    """Yield a sandbox whose /usr is the output of `job`, for running packages' install scripts.

    Its dependencies are linked into that output until the block ends.
    """
    out = job.out.host
    mount = msgspec.structs.replace(job.out, writable=writable)
    directories, links, real = [], {GENERATED: f"{BELOW}/{GENERATED}"}, {""}
    for path, member in merge(job.inputs.layers).items():
        if path.rpartition("/")[0] not in real:
            continue
        if os.path.lexists(f"{out}/{path}"):
            if is_real_directory(f"{out}/{path}"):
                real.add(path)
        elif member.entry.kind == "dir":
            os.mkdir(f"{out}/{path}")
            directories.append(path)
            real.add(path)
        else:
            links[path] = member.entry.value if member.entry.kind == "link" else f"{BELOW}/{path}"
    for path, text in links.items():
        os.symlink(text, f"{out}/{path}")
    directory = f"{job.directory}-{name}"
    yield PrefixJob(job.context, job.step, job.given, directory, mount, job.lease)
    top = os.path.realpath(out)
    # A script may have put a link in a directory's place, and that is not to be followed.
    real = {
        path for path in real if os.path.realpath(f"{top}/{path}") == f"{top}/{path}".rstrip("/")
    }
    for path, text in links.items():
        with contextlib.suppress(OSError):
            if path.rpartition("/")[0] in real and os.readlink(f"{out}/{path}") == text:
                os.unlink(f"{out}/{path}")
    for path in reversed(directories):
        with contextlib.suppress(OSError):
            if path in real:
                os.rmdir(f"{out}/{path}")
