"""Make an audit's build script see another day and another machine than the first build saw."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial

from msgspec.structs import replace

from sandbox.spec import Bind, Spec
from store.base import disk
from store.base.templates import render
from store.build.options import VARIATIONS
from store.errors import StoreError
from store.stage.sandbox_job import Job

# Another year, month, day and weekday.
_DAYS = 398
_SUFFIX = ".audit"
_USER, _USER_ID, _HOST = "auditor", 1001, "audit-host"
_ZONE, _PROCESSOR = "AUDIT", "Audit processor"
# The text by which each variation shows in a build's output.
TRACES = {
    "user": _USER,
    "host-name": _HOST,
    "time-zone": _ZONE,
    "kernel": _SUFFIX,
    "processor": _PROCESSOR,
}
_VARIABLES = {
    "time-zone": {"TZ": f"{_ZONE}-13:45"},
    "locale": {"LC_ALL": "C"},
    "user": {"USER": _USER, "LOGNAME": _USER},
}
# What audit-variations.c can change, and the option that switches each on.
_PRELOADED = {
    "date": f"-DDAYS={_DAYS}",
    "kernel": f'-DSUFFIX="{_SUFFIX}"',
    "file-order": "-DREVERSE",
}
_LIBRARY = "/store/job/vary.so"


def vary(job: Job, wanted: Collection[str]) -> tuple[Callable[[Spec], Spec], tuple[str, ...]]:
    """Make the sandbox `job` of an audit's rebuild see another date, user, kernel and so on.

    `wanted` names what to vary. Returns a function that changes the sandbox, and the names of what
    is really varied. What a recipe sets for itself stays. The number of jobs is the caller's to
    vary.
    """
    own = job.step.derivation.build_environment.keys()
    varied = {
        name for name in wanted if name != "jobs" and own.isdisjoint(_VARIABLES.get(name, ()))
    }
    files = dict(_files(varied))
    if _compile_library(job, [flag for name, flag in _PRELOADED.items() if name in varied]):
        # Not LD_PRELOAD, which a build can drop or write down.
        files["/etc/ld.so.preload"] = f"{_LIBRARY}\n".encode()
    else:
        varied.discard("file-order")
        for name, program in (("date", "date"), ("kernel", "uname")):
            if name in varied:
                script = render(
                    "build", f"audit-fake-{program}.sh", days=str(_DAYS), suffix=_SUFFIX
                )
                disk.write_new(f"{job.directory}/bin/{program}", script, 0o555)
    mounts = []
    for number, (inside, data) in enumerate(files.items()):
        disk.write_new(host := f"{job.directory}/varied-{number}", data)
        mounts.append(Bind(host, inside))
    return partial(_changed, varied, mounts), tuple(name for name in VARIATIONS if name in varied)


def _changed(varied: set[str], mounts: list[Bind], spec: Spec) -> Spec:
    variables = {k: v for name in varied for k, v in _VARIABLES.get(name, {}).items()}
    return replace(
        spec,
        mounts=(*spec.mounts, *mounts),
        environment=spec.environment | variables,
        user=_USER_ID if "user" in varied else spec.user,
        host_name=_HOST if "host-name" in varied else spec.host_name,
    )


def _files(varied: set[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each system file that the audit's sandbox sees changed."""
    if "user" in varied:
        yield "/etc/passwd", f"{_USER}:x:{_USER_ID}:{_USER_ID}::/build/home:/bin/sh\n".encode()
        yield "/etc/group", f"{_USER}:x:{_USER_ID}:\n".encode()
    if "host-name" in varied:
        yield "/etc/hosts", f"127.0.0.1 localhost\n127.0.1.1 {_HOST}\n::1 localhost\n".encode()
    if "kernel" in varied:
        release = os.uname().release.encode()
        for file in ("/proc/version", "/proc/sys/kernel/osrelease"):
            yield file, disk.read_bytes(file).replace(release, release + _SUFFIX.encode())
    if "processor" in varied:
        text = disk.read_bytes("/proc/cpuinfo")
        model = rb"\1 " + _PROCESSOR.encode()
        yield "/proc/cpuinfo", re.sub(rb"(?m)^(model name\s*:).*", model, text)


def _compile_library(job: Job, flags: list[str]) -> bool:
    """Compile the library that makes an audit's build see a varied system. Return if it worked."""
    compilers = (c for p in job.inputs.visible for c in p.toolchain.compilers)
    compiler = next((c for c in compilers if os.path.basename(c) in ("cc", "gcc", "clang")), "")
    if not (compiler and flags):
        return False
    disk.write_new(f"{job.directory}/job/vary.c", render("build", "audit-variations.c"))
    command = [f"/usr/{compiler}", "-shared", "-fPIC", "-O1", *flags, "/store/job/vary.c", "-ldl"]
    try:
        job.run("audit's library", [*command, "-o", "/tmp/vary.so"], "/tmp")
    except StoreError as error:
        job.context.stop_if_cancelled()
        job.context.reporter.warn(f"the order of files is not varied: {error.message}")
        return False
    os.rename(f"{job.directory}/tmp/vary.so", f"{job.directory}/job/vary.so")
    return True
