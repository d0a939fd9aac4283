"""Unpack all the packages of an import into one directory."""

import filecmp
import os
import threading
from fnmatch import fnmatchcase
from functools import partial

from derivations.derivation import Step
from derivations.lockfile import Pin
from store.base.folders import move_into
from store.base.strays import is_stray
from store.context import Context, map_threads
from store.errors import StoreError
from store.fetch.packages import PARALLEL_DOWNLOADS, fetch_pin
from store.imports.conda import unpack_conda
from store.imports.debian import unpack_debian
from store.imports.pulled_in import write_listing
from store.imports.wheels import unpack_wheel

_UNPACKERS = {"conda": unpack_conda, "debian": unpack_debian, "pypi": unpack_wheel}


def unpack_packages(context: Context, step: Step, scratch: str, out: str) -> None:
    assert step.recipe.imports
    unpack = _UNPACKERS[step.recipe.imports.registry]
    folders = {pin: f"{scratch}/package-{number}" for number, pin in enumerate(step.pins)}
    cores = threading.Semaphore(context.settings.jobs)

    def unpack_one(pin: Pin) -> None:
        label = pin.file.rpartition("/")[2]
        file = fetch_pin(context, step, pin)
        with cores:
            context.stop_if_cancelled()
            unpack(file, folders[pin], label, step.derivation.platform)
        context.reporter.update(step.name, f"unpacked {label}")

    largest_first = sorted(step.pins, key=lambda pin: -pin.size)
    map_threads(context, unpack_one, largest_first, context.settings.jobs + PARALLEL_DOWNLOADS)
    pulled_in = {package.name for package in step.derivation.packages if package.pulled_in}
    unasked = [folder for pin, folder in folders.items() if pin.name in pulled_in]
    write_listing(out, step.name, unasked, step.derivation.platform)
    for pin, folder in folders.items():
        move_into(folder, out, partial(_require_same, step, pin, out))


def _require_same(step: Step, pin: Pin, out: str, new: str, old: str) -> None:
    name = old.removeprefix(f"{out}/")
    if os.path.islink(new) or os.path.islink(old):
        same = os.path.islink(new) and os.path.islink(old) and os.readlink(new) == os.readlink(old)
    else:
        same = filecmp.cmp(new, old, shallow=False)
    removed = any(fnmatchcase(name, gone) for gone in step.derivation.seal.remove)
    if not (same or removed or is_stray(name)):
        raise StoreError(
            "collision",
            f"{step.recipe_path}: {pin.name} and an earlier package both hold {name}",
            "list the file under [seal] remove, or one package under [import] omit",
        )
