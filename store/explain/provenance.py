"""Write a manifest as an in-toto statement with version 1 of SLSA's provenance predicate."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from derivations.derivation import Input, Step
from store.context import Context
from store.explain.package_urls_and_licences import package_url, source_address
from store.objects.manifest import Manifest, Reference, contents_digest
from store.objects.store_path import StorePath
from store.realise.resolve_names import Request, all_steps, existing

BUILD_TYPE = "urn:store:derivation:1"
BUILDER = "urn:store:builder"
# in-toto leaves room for digests of one's own. This one is the content digest.
_TREE = "storeContent"
Json = dict[str, Any]


def provenance(context: Context, request: Request, closure: bool = False) -> list[Json]:
    """Return SLSA provenance for each named path, and with `closure` for its dependencies too.

    The paths must have been realised. A named path's statement lists all that its build saw. A
    dependency's statement leaves out its indirect dependencies, which have statements of their own.
    """
    paths = existing(context, request)
    steps = {step.path: step for step in all_steps(context, request)}
    seen = {path.path: _built_against(context, path) for path in paths}
    chosen = context.store.closure(paths) if closure else paths
    return [
        _statement(p.manifest, seen.get(p.path, p.manifest.built_against), steps.get(p.path))
        for p in chosen
    ]


def _built_against(context: Context, path: StorePath) -> list[Reference]:
    """List the packages that the build of `path` saw.

    The manifest names those that it links to, and its tools. The rest of its closure is added if
    that still has the content that the build saw. Otherwise there is a warning.
    """
    manifest = path.manifest
    if manifest.derivation.relinked:
        return list(manifest.built_against)
    linked = {used.path for used in manifest.references}
    below = context.store.closure([path])[:-1] if manifest.unlinked else ()
    unlinked = [other.reference for other in below if other.path not in linked]
    if contents_digest(unlinked) != manifest.unlinked_digest:
        context.reporter.warn(
            f"some of what {path.name} rests on had other content when it was built, "
            "so its provenance lists only the packages that it links to, and its tools"
        )
        unlinked = []
    return list(dict.fromkeys((*unlinked, *manifest.built_against)))


def _statement(manifest: Manifest, seen: Sequence[Reference], step: Step | None) -> Json:
    """Return the in-toto provenance statement of a store path that was built against `seen`.

    It has the sources' addresses only if the planned build `step` is given.
    """
    made = manifest.provenance
    times = {"startedOn": made.finished - made.seconds, "finishedOn": made.finished}
    metadata = {
        key: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(value))
        for key, value in times.items()
        if made.finished
    }
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": manifest.path, "digest": {_TREE: manifest.content}}],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": BUILD_TYPE,
                "externalParameters": {"derivation": manifest.hashed},
                "internalParameters": {
                    "method": made.method,
                    "jobs": made.jobs,
                    "weakened": list(made.weakened),
                    "touched": made.touched,
                    "reused": made.reused,
                    "buildKey": manifest.build_key,
                },
                "resolvedDependencies": [
                    *_resolved(manifest, step),
                    *({"name": used.path, "digest": {_TREE: used.content}} for used in seen),
                    *_runs_with(manifest),
                ],
            },
            "runDetails": {"builder": {"id": BUILDER}, "metadata": metadata},
        },
    }


def _runs_with(manifest: Manifest) -> Iterator[Json]:
    """Yield what a relinked path links to in place of that which it was built against."""
    for used in manifest.references:
        if manifest.derivation.relinked and used not in manifest.built_against:
            marks = {"runsWith": True}
            yield {"name": used.path, "digest": {_TREE: used.content}, "annotations": marks}


def _resolved(manifest: Manifest, step: Step | None) -> Iterator[Json]:
    derivation = manifest.derivation
    for number, source in enumerate(derivation.sources):
        origin = step.sources[number].source if step else None
        url = origin and not origin.path and (origin.git or source_address(origin))
        name = source.name or f"source {number + 1}"
        yield {"name": name, "digest": _digest(source), **({"uri": url} if url else {})}
    for patch in derivation.patches:
        yield {"name": patch.name, "digest": {"blake3": patch.digest}}
    for package in derivation.packages:
        uri = package_url(package).to_string()
        yield {"name": package.name, "uri": uri, "digest": {"sha256": package.sha256}}


def _digest(source: Input) -> dict[str, str]:
    if source.digest.startswith("sha256:"):
        return {"sha256": source.digest.removeprefix("sha256:")}
    return {{"git": "gitCommit", "archive": "blake3"}.get(source.kind, _TREE): source.digest}
