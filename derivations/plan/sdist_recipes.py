"""Generate a recipe for each source distribution (sdist) in a recipe's lock file.

It is named `IMPORTER+PACKAGE`, after the recipe with the lock file, which requires it. It has that
recipe's requires and build-requires. Updating another locked package does not rebuild it.
"""

import msgspec

from derivations.catalogue import Catalogue
from derivations.plan.already_installed_packages import provided_by
from derivations.plan.recipes_for_pins import with_programs
from derivations.plan.resolve_recipe_graph import Choice, Graph
from derivations.recipes.registries import rules_of

_SEPARATOR = "+"


def source_pins_of(graph: Graph, choice: Choice) -> list[Choice]:
    """Return a generated recipe for each sdist in the lock file of the recipe `choice`.

    Packages that its dependencies already provide are skipped.
    """
    file, recipe = choice
    if not recipe.imports or not recipe.imports.packages:
        return []
    registry = recipe.imports.registry
    if not (rules := rules_of(registry)).pins_sources:
        return []
    lock = file.read_lock(recipe, graph.platform)
    built = {
        pin.name: with_programs(graph.catalogue, own, pin)
        for pin in lock.packages
        if (own := rules.recipe_for_pin(pin, lock, recipe))
    }
    if not built:
        return []
    members = graph.ordered([choice], "run")[:-1]
    held = {h.name for _, member in members for of, h in provided_by(member) if of == registry}
    return [
        graph.adopt(
            file, msgspec.structs.replace(own, name=f"{recipe.name}{_SEPARATOR}{name}"[:100])
        )
        for name, own in built.items()
        if name not in held
    ]


def importer_of(name: str, catalogue: Catalogue) -> str:
    """Return IMPORTER for `IMPORTER+PACKAGE`, the name of a locked sdist's recipe, else `name`."""
    bare = name.partition("@")[0]
    importer = bare.rpartition(_SEPARATOR)[0]
    return importer if importer and not catalogue.has(bare) and catalogue.has(importer) else name
