"""Find the recipes that import another build of a package that the project's conda pins import."""

from derivations.catalogue import Catalogue
from derivations.plan.resolve_recipe_graph import Graph
from store.author.other_tools.requested_packages import CONDA_PINS


def overlapping_imports(catalogue: Catalogue) -> list[str]:
    """Return the project's recipes that overlap `conda-pins`, with dependencies first.

    For example, `py3-numpy` has one build of OpenBLAS, and gsl alone would bring another.
    """
    names = catalogue.project.packages
    graph = Graph(catalogue, names)
    builds: dict[str, dict[str, str]] = {}
    closure = graph.ordered([graph.choose(name) for name in names], "run")
    for file, recipe in closure:
        if recipe.imports and recipe.imports.registry == "conda":
            pins = file.read_lock(recipe, graph.platform).packages
            builds[recipe.name] = {pin.name: pin.sha256 for pin in pins}
    own = builds.pop(CONDA_PINS, {})
    return [
        recipe.name
        for file, recipe in closure
        if any(own.get(name, sha) != sha for name, sha in builds.get(recipe.name, {}).items())
        and all(below.name != CONDA_PINS for _, below in graph.ordered([(file, recipe)]))
    ]
