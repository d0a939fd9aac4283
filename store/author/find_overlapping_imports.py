"""Find the recipes that import another build of a package than one of the project's imports."""

from derivations.catalogue import Catalogue
from derivations.plan.resolve_recipe_graph import Graph


def overlapping_imports(catalogue: Catalogue, importer: str) -> list[str]:
    """Return the project's recipes that overlap the recipe `importer`, with dependencies first.

    For example, `py3-numpy` has one build of OpenBLAS, and gsl alone would bring another.
    """
    names = catalogue.project.packages
    graph = Graph(catalogue, names)
    builds: dict[str, dict[tuple[str, str], str]] = {}
    closure = graph.ordered([graph.choose(name) for name in names], "run")
    for file, recipe in closure:
        if recipe.imports:
            pins = file.read_lock(recipe, graph.platform).packages
            builds[recipe.name] = {(recipe.imports.registry, p.name): p.sha256 for p in pins}
    own = builds.pop(importer, {})
    return [
        recipe.name
        for file, recipe in closure
        if any(own.get(key, sha) != sha for key, sha in builds.get(recipe.name, {}).items())
        and all(below.name != importer for _, below in graph.ordered([(file, recipe)]))
    ]
