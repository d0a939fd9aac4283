"""Download what a step needs: its sources, and the packages of its lock file."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from urllib.parse import quote

from derivations.addresses import Address
from derivations.derivation import Origin, Step
from derivations.recipes.lockfile import Pin, relock_hint
from derivations.recipes.recipe import Registry
from store.context import Context
from store.fetch.downloads import downloads_for
from store.fetch.fetched_versions import marks_of
from store.fetch.git import fetch_commit
from store.fetch.registries import registry_urls

PARALLEL_DOWNLOADS = 8
_DEBIAN_DELETES = (
    "Debian deletes superseded files, so add a snapshot of its archive under [registries] debian "
    "in the settings"
)


def downloads_of(context: Context, step: Step) -> list[Callable[[], str]]:
    """One call for each source that is not on the host, then one for each pin, in order.

    Each returns the file's place in the cache.
    """
    sources = [partial(fetch_source, context, step, o) for o in step.sources if o.host is None]
    return [*sources, *(partial(fetch_pin, context, step, pin) for pin in step.pins)]


def fetch_source(context: Context, step: Step, origin: Origin) -> str:
    source = origin.source
    if source.git:
        return fetch_commit(context, origin.addresses, source.commit)
    label = f"{source.label} (a source in {step.recipe_path})"
    urls: Iterable[Address]
    if source.debian:
        urls, hint = registry_files(context, "debian", "", source.debian), _DEBIAN_DELETES
    elif source.pypi:
        urls = registry_files(context, "pypi", source.pypi.partition("/")[0], source.label)
        hint = "add a mirror that has it under [registries] pypi in the settings"
    else:
        urls, hint = origin.addresses, "add mirrors to the source or to the settings"
    marks = marks_of(source, step.recipe.version)
    return downloads_for(context).get(source.sha256, urls, label, hint, marks)


def fetch_pin(context: Context, step: Step, pin: Pin) -> str:
    assert step.recipe.imports
    registry = step.recipe.imports.registry
    mirror = f"add a mirror that has it under [registries] {registry} in the settings"
    relock = f"{relock_hint(step.recipe, step.derivation.platform.name)}, which gives new ids"
    return downloads_for(context).get(
        pin.sha256.lower(),
        registry_files(context, registry, pin.name, pin.file),
        f"{pin.file.rpartition('/')[2]} (pinned by {step.name})",
        f"{_DEBIAN_DELETES if registry == 'debian' else mirror}; or {relock}",
    )


def registry_files(
    context: Context, registry: Registry, name: str, file: str, by_digest: bool = True
) -> Iterator[Address]:
    """Where a registry's file may be had. `by_digest` says that the caller knows its digest."""
    if registry == "pypi":
        from store.fetch.pypi import project_files

        files = project_files(context, name, by_digest)
        yield from (address for link, address in files if link.filename == file)
    else:
        bases = registry_urls(context.settings, registry, by_digest)
        yield from (base / quote(file, safe="/+~") for base in bases)
