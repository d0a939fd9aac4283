"""Fill one directory with all the registry packages of a recipe's lock file, from their layers."""

import contextlib
import os
import threading
from collections.abc import Mapping

import msgspec

from derivations.derivation import Step
from derivations.recipes.lockfile import Pin
from store.base.harmless_file_collisions import may_clash
from store.context import Context, map_threads
from store.errors import StoreError
from store.objects.file_digest_cache import Member
from store.objects.reusable_unpacked_layers import BuildLayers, Layer
from store.registries.download_build_inputs import PARALLEL_DOWNLOADS, fetch_pin
from store.registries.early_unpack import EarlyUnpacker
from store.registries.headers_of_indirect_packages import write_listing
from store.registries.post_install_context import Unpacked
from store.registries.unpack_workers import Workers, archive_of, layer_key, unpack
from store.seal.output_being_sealed import is_listed

# From this many bytes of packages on, processes repay the time that they take to start.
_WORTH_PROCESSES = 16 << 20
# A layer holds its whole archive. It is not kept if the recipe removes more of that than this.
_MOST_REMOVED = 16 << 20


def unpack_packages(
    context: Context,
    step: Step,
    scratch: str,
    out: str,
    layers: BuildLayers,
    unpacker: EarlyUnpacker | None,
) -> list[Unpacked]:
    """Link the locked packages of the build `step` into `out`. Those with no layer are unpacked.

    Raises StoreError if two have different files of one name.
    """
    keys = {pin: layer_key(step, pin) for pin in step.pins}
    with context.store.keeping_pool():
        found = {pin: layer for pin in step.pins if (layer := layers.find(keys[pin]))}
        directories = {
            pin: f"{scratch}/package-{number}"
            for number, pin in enumerate(step.pins)
            if pin not in found
        }
        found |= _unpack(context, step, directories, unpacker)
        for pin, directory in directories.items():
            key = keys[pin] if _is_worth_keeping(step, found[pin]) else ""
            layers.add(key, found[pin], directory)
        layers.link(_merged(step, found, directories))
    pulled_in = {package.name for package in step.derivation.packages if package.pulled_in}
    unasked = [layer for pin, layer in found.items() if pin.name in pulled_in]
    write_listing(out, step.name, unasked, step.derivation.platform)
    packages = [msgspec.convert(found[pin].notes | {"name": pin.name}, Unpacked) for pin in found]
    return sorted(packages, key=lambda package: package.name)


def _unpack(
    context: Context, step: Step, directories: Mapping[Pin, str], unpacker: EarlyUnpacker | None
) -> dict[Pin, Layer]:
    """Download each pin of `directories`, and unpack it there."""
    largest_first = sorted(directories, key=lambda pin: -pin.size)
    jobs = min(context.settings.jobs, len(directories))
    cores = threading.Semaphore(jobs)
    # Not every registry gives a pin's size.
    sizes = {pin: pin.size for pin in directories}

    def unpack_one(pin: Pin) -> Layer:
        archive = archive_of(step, pin, fetch_pin(context, step, pin))
        sizes[pin] = os.path.getsize(archive.file)
        with cores:
            context.stop_if_cancelled()
            is_large = context.settings.jobs > 1 and sum(sizes.values()) > _WORTH_PROCESSES
            call = workers.unpack if is_large or workers.has_started else unpack
            early = unpacker.take(layer_key(step, pin), directories[pin]) if unpacker else None
            layer = early or call(archive, directories[pin])
        context.reporter.update(step.name, f"unpacked {archive.label}")
        return layer

    with contextlib.closing(Workers()) as own_workers:
        workers = unpacker.workers if unpacker else own_workers
        layers = map_threads(context, unpack_one, largest_first, jobs + PARALLEL_DOWNLOADS)
    return dict(zip(largest_first, layers, strict=True))


def _merged(
    step: Step, layers: Mapping[Pin, Layer], directories: Mapping[Pin, str]
) -> dict[str, tuple[Member, str]]:
    """Return the members of all `layers`, each with its layer's directory. A later pin's wins."""
    merged: dict[str, tuple[Member, str]] = {}
    for pin in step.pins:
        directory = directories.get(pin, "")
        for name, member in layers[pin].members.items():
            if name in merged and (old := merged[name][0]) != member:
                _require_harmless(step, pin, name, old, member)
                if old.kind == "dir":
                    merged = {n: kept for n, kept in merged.items() if not n.startswith(f"{name}/")}
            merged[name] = member, directory
    return merged


def _require_harmless(step: Step, pin: Pin, name: str, old: Member, new: Member) -> None:
    same_bytes = old.scan and old.scan == new.scan
    removed = is_listed(name, step.derivation.seal.remove)
    if not (same_bytes or removed or may_clash(name)):
        raise StoreError(
            "collision",
            f"{step.recipe_path}: {pin.name} and an earlier package both hold {name}",
            "list the file under [seal] remove, or one package under [import] omit",
        )


def _is_worth_keeping(step: Step, layer: Layer) -> bool:
    patterns = step.derivation.seal.remove
    removed = (entry.size for name, entry in layer.files() if is_listed(name, patterns))
    return not patterns or sum(removed) <= _MOST_REMOVED
