"""Read a registry's index files."""

from collections.abc import Sequence

from derivations.recipes.recipe import Registry
from store.context import Context
from store.errors import StoreError
from store.fetch.downloads import UnavailableError, downloads_for
from store.fetch.registries import registry_urls


def read_first(context: Context, registry: Registry, names: Sequence[str]) -> bytes:
    """The first of the files `names` that any of the registry's addresses has."""
    downloads, failures = downloads_for(context), list[str]()
    for base in downloads.mirrored(url / "" for url in registry_urls(context.settings, registry)):
        earlier = list(failures)
        for name in names:
            try:
                data = downloads.read(base / name)
            except UnavailableError as failure:
                failures.append(f"\n  {failure}")
                continue
            if earlier:
                downloads.warn_once(f"{earlier[-1].strip()}, so {base} is used instead")
            return data
    raise StoreError(
        "download",
        f"cannot read the {registry} index{''.join(failures)}",
        f"check the network, or name a mirror under [registries] {registry} in the settings",
    )
