"""Unpack all the registry packages of a recipe's lock file into one directory."""

import contextlib
import filecmp
import os
import threading
from fnmatch import fnmatchcase
from functools import partial

import msgspec

from derivations.derivation import Step
from derivations.recipes.lockfile import Pin
from store.base.harmless_clashes import may_clash
from store.base.untrusted_directories import move_into
from store.context import Context, map_threads
from store.errors import StoreError
from store.registries.early_unpack import EarlyUnpacker
from store.registries.indirect_headers import write_listing
from store.registries.installation import Unpacked
from store.registries.step_downloads import PARALLEL_DOWNLOADS, fetch_pin
from store.registries.unpack_workers import Workers, archive_of, unpack

# From this many bytes of packages on, processes repay the time that they take to start.
_WORTH_PROCESSES = 16 << 20


def unpack_packages(
    context: Context, step: Step, scratch: str, out: str, unpacker: EarlyUnpacker | None
) -> list[Unpacked]:
    """Download the locked packages of the build `step`, and unpack them all into `out`.

    Raises StoreError if two have different files of one name.
    """
    directories = {pin: f"{scratch}/package-{number}" for number, pin in enumerate(step.pins)}
    largest_first = sorted(step.pins, key=lambda pin: -pin.size)
    jobs = min(context.settings.jobs, len(step.pins))
    cores = threading.Semaphore(jobs)
    # Not every registry gives a pin's size.
    sizes = {pin: pin.size for pin in step.pins}

    def unpack_one(pin: Pin) -> Unpacked:
        archive = archive_of(step, pin, fetch_pin(context, step, pin))
        sizes[pin] = os.path.getsize(archive.file)
        with cores:
            context.stop_if_cancelled()
            is_large = jobs > 1 and sum(sizes.values()) > _WORTH_PROCESSES
            call = workers.unpack if is_large else unpack
            early = unpacker.take(step, pin, directories[pin]) if unpacker else None
            package = early or call(archive, directories[pin])
        context.reporter.update(step.name, f"unpacked {archive.label}")
        return msgspec.structs.replace(package, name=pin.name)

    with contextlib.closing(Workers()) as workers:
        packages = map_threads(context, unpack_one, largest_first, jobs + PARALLEL_DOWNLOADS)
    pulled_in = {package.name for package in step.derivation.packages if package.pulled_in}
    unasked = [directory for pin, directory in directories.items() if pin.name in pulled_in]
    write_listing(out, step.name, unasked, step.derivation.platform)
    for pin, directory in directories.items():
        move_into(directory, out, partial(_require_same, step, pin, out))
    return sorted(packages, key=lambda package: package.name)


def _require_same(step: Step, pin: Pin, out: str, new: str, old: str) -> None:
    name = old.removeprefix(f"{out}/")
    if os.path.islink(new) or os.path.islink(old):
        same = os.path.islink(new) and os.path.islink(old) and os.readlink(new) == os.readlink(old)
    else:
        same = filecmp.cmp(new, old, shallow=False)
    removed = any(fnmatchcase(name, gone) for gone in step.derivation.seal.remove)
    if not (same or removed or may_clash(name)):
        raise StoreError(
            "collision",
            f"{step.recipe_path}: {pin.name} and an earlier package both hold {name}",
            "list the file under [seal] remove, or one package under [import] omit",
        )
