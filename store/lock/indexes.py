"""Read a registry's index files."""

from collections.abc import Sequence

from derivations.recipe import Registry
from store.context import Context
from store.errors import StoreError
from store.fetch.downloads import UnavailableError, downloads_for
from store.fetch.registries import registry_urls


def read_first(context: Context, registry: Registry, names: Sequence[str]) -> bytes:
    """The first of the files `names` that any of the registry's addresses has."""
    urls = (base / name for base in registry_urls(context.settings, registry) for name in names)
    failures = []
    for url in downloads_for(context).mirrored(urls):
        try:
            return downloads_for(context).read(url)
        except UnavailableError as failure:
            failures.append(f"\n  {failure}")
    raise StoreError(
        "download",
        f"cannot read the {registry} index{''.join(failures)}",
        f"check the network, or name a mirror under [registries] {registry} in the settings",
    )
