"""Download the sources of packages, so that they can be built offline."""

from derivations.derivation import Step
from store.build.unpack_sources import stage_sources
from store.context import Context, map_threads
from store.fetch.rust_crates import fetch_crates
from store.realise.resolve_names import Request, all_steps, with_local_pins
from store.registries.download_build_inputs import PARALLEL_DOWNLOADS, downloads_of


def fetch(context: Context, request: Request) -> list[str]:
    """Download the sources of the named packages and all their dependencies. Return the files."""
    steps = all_steps(context, with_local_pins(context, request))
    if context.settings.pull_from:
        from store.cache.transfer.source_downloads import pull_sources

        pull_sources(context, steps)
    calls = [call for step in steps for call in downloads_of(context, step)]
    files = list(map_threads(context, lambda call: call(), calls, PARALLEL_DOWNLOADS, "fetch"))
    with_cargo: set[Step] = set()
    for step in steps:
        if step.derivation.toolchain.reads_crates or with_cargo.intersection(step.needs("run")):
            with_cargo.add(step)
        if step.sources and with_cargo.intersection(step.needs("run", "build")):
            with context.store.scratch() as scratch:
                stage_sources(context, step, source := f"{scratch}/src")
                files += [file for _, file in fetch_crates(context, step, source).values()]
    return list(dict.fromkeys(files))
