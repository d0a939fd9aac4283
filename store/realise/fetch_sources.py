"""Download the sources of packages, so that they can be built offline."""

from store.context import Context, map_threads
from store.realise.resolve_names import Request, all_steps, with_local_pins
from store.registries.step_downloads import PARALLEL_DOWNLOADS, downloads_of


def fetch(context: Context, request: Request) -> list[str]:
    """Download the sources of the named packages and all their dependencies. Return the files."""
    steps = all_steps(context, with_local_pins(context, request))
    if context.settings.pull_from:
        from store.cache.transfer.sources import pull_sources

        pull_sources(context, steps)
    calls = [call for step in steps for call in downloads_of(context, step)]
    files = map_threads(context, lambda call: call(), calls, PARALLEL_DOWNLOADS, "fetch")
    return list(dict.fromkeys(files))
