"""Make a store path that runs with other libraries than it was built against: see `[replace]`."""

from collections.abc import Sequence

import msgspec

from derivations.derivation import Step
from derivations.file_tree import Tree
from derivations.package_traits import traits_of
from store.base.units import first_few
from store.context import Context
from store.objects.generated_trees import lay_out
from store.objects.manifest import Manifest, Provenance
from store.objects.store_path import StorePath
from store.replace.missing_symbol_checks import require_symbols
from store.replace.relink import relinked_tree
from store.replace.statically_linked_copies import remedy, static_copies
from store.seal.links_to_dependencies import link_closure_in
from store.seal.output_being_sealed import Output
from store.stage.build_inputs import Build


def relink(
    context: Context,
    step: Step,
    build: Build,
    original: StorePath,
    required: Sequence[StorePath],
    out: str,
) -> tuple[Tree, Provenance]:
    """Put the files of `original` into `out`, with links that fit the closure `required`."""
    store, derivation = context.store, step.derivation
    before = {path.name: path for path in store.closure([original])[:-1]}
    tree = relinked_tree(derivation, original, before, {path.name: path for path in required})
    lay_out(tree, lambda name: store.pool.original(original, name), out)
    if traits_of(derivation).links_closure_in:
        link_closure_in(Output(out, derivation, build.inputs.run, context.reporter.warn), tree)
    made = original.manifest.provenance
    touched = any(path.manifest.provenance.touched for path in (original, *required))
    return tree, msgspec.structs.replace(made, reused=made.reused or original.path, touched=touched)


def compared_with_original(
    context: Context, new: StorePath, original: StorePath, required: Sequence[StorePath]
) -> Manifest:
    """Check that `new` works with its closure as `original` does. Return its completed manifest.

    Raises StoreError if one of its files would lack a library or a symbol.
    """
    before = {path.name: path for path in context.store.closure([original])}
    now = {path.name: path for path in (*required, new)}
    require_symbols(new.name, before, now)
    copies = tuple(static_copies(new.name, before, now))
    for replacement, copy in {copy.replacement: copy for copy in copies}.items():
        files = first_few([one.file for one in copies if one.replacement == replacement], 3)
        context.reporter.warn(
            f"{new.name} keeps the code of {replacement.name} {replacement.old}, which was linked "
            f"statically into {files}; {remedy(new.name, copy)}"
        )
    maker = original if new.manifest.derivation.relinked else new
    seen = (*maker.manifest.built_against, original.reference)
    return msgspec.structs.replace(new.manifest, built_against=seen, old_copies=copies)
