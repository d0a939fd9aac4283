"""Download what a build needs: its sources, and the packages of its lock file."""

from collections.abc import Callable, Iterable
from functools import partial

from derivations.derivation import Origin, Step
from derivations.recipes.lockfile import Pin, relock_hint
from derivations.url_parsing import Address
from store.context import Context
from store.fetch.detect_stale_checksums import marks_of
from store.fetch.downloads import downloads_for
from store.fetch.git import fetch_commit
from store.registries.interface import registry_named

PARALLEL_DOWNLOADS = 8


def downloads_of(context: Context, step: Step) -> list[Callable[[], str]]:
    """Return a function for each download of the build `step`: sources, then locked packages.

    Each downloads its file, and returns the file's path in the download cache.
    """
    sources = [partial(fetch_source, context, step, o) for o in step.sources if o.host is None]
    return [*sources, *(partial(fetch_pin, context, step, pin) for pin in step.pins)]


def fetch_source(context: Context, step: Step, origin: Origin) -> str:
    source = origin.source
    if source.git:
        return fetch_commit(context, origin.addresses, source.commit)
    label = f"{source.label} (a source in {step.recipe_path})"
    urls: Iterable[Address]
    if source.registry:
        registry = registry_named(source.registry)
        urls, hint = (
            registry.source_addresses(context, source.registry_file, index=source.index),
            registry.hint_if_gone(),
        )
    else:
        urls, hint = origin.addresses, "add mirrors to the source or to the settings"
    marks = marks_of(source, step.recipe.version)
    return downloads_for(context).get(source.sha256, urls, label, hint, marks)


def fetch_pin(context: Context, step: Step, pin: Pin) -> str:
    assert step.recipe.imports
    registry = registry_named(step.recipe.imports.registry)
    relock = f"{relock_hint(step.recipe, step.derivation.platform.name)}, which gives new ids"
    return downloads_for(context).get(
        pin.sha256.lower(),
        registry.pin_addresses(context, pin),
        f"{pin.file.rpartition('/')[2]} (pinned by {step.name})",
        f"{registry.hint_if_gone()}; or {relock}",
    )
