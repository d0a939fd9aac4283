"""Show a package's derivation and, if the package has been realised, its manifest.

example: store show rocblas --json
"""

import argparse
import json
from collections.abc import Iterator

from derivations import canonical
from derivations.derivation import Derivation
from store.base.units import size_text, time_text
from store.commands._common_flags import add_names, request_of
from store.commands._output import report, table
from store.context import Context
from store.objects.manifest import Manifest, encode_manifest


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser, "?")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.explain.list_recipes_and_paths import show

    shown = show(context, request_of(args))
    derivation, manifest = shown.derivation, shown.manifest
    result = {key: getattr(shown, key) for key in ("name", "id", "path", "recipe")}
    result["content"] = manifest and manifest.content
    rows = [(key, str(value)) for key, value in result.items() if value]
    rows += [*_planned(derivation), *(_made(manifest) if manifest else [("state", "not realised")])]
    stored = manifest and json.loads(encode_manifest(manifest))
    hashed = manifest.hashed if manifest else canonical.plain(derivation)
    return report(args, {**result, "derivation": hashed, "manifest": stored}, table(rows))


def _planned(derivation: Derivation) -> Iterator[tuple[str, str]]:
    for kind, label in (("run", "requires"), ("build", "build-requires")):
        if names := [d.name for d in derivation.dependencies if d.kind == kind]:
            yield label, " ".join(names)
    yield from (("option", f"{name}={value}") for name, value in derivation.options.items())
    yield from (("source", f"{s.kind_in_words} {s.digest} {s.name}") for s in derivation.sources)
    yield from (("replaces", str(replacement)) for replacement in derivation.replaces)
    yield from (("patch", patch.name) for patch in derivation.patches)
    yield from (("package", f"{p.name} {p.version} ({p.registry})") for p in derivation.packages)


def _made(manifest: Manifest) -> Iterator[tuple[str, str]]:
    made = manifest.provenance
    yield "size", f"{size_text(manifest.size)} in {manifest.files} files"
    yield "state", f"{made.method} in {time_text(made.seconds)}"
    if made.method == "built":
        memory, disk = size_text(made.peak_memory), size_text(made.disk)
        yield "cost", f"{made.jobs} jobs, {memory} of memory at the peak, {disk} of disk"
    if made.reused:
        yield "reused", made.reused
    for copy in manifest.old_copies:
        yield "static copy", f"{copy.replacement.key} {copy.replacement.old} in {copy.file}"
    if made.weakened:
        yield "weakened", " ".join(made.weakened)
