"""A PyPI pin that is a source distribution becomes a recipe of its own, which its import requires.

It is named `IMPORT+PROJECT`, and has the import's requires and build-requires. Moving another pin
does not rebuild it.
"""

from derivations.catalogue import Catalogue
from derivations.plan.graph import Choice, Graph
from derivations.plan.held_packages import provided_by
from derivations.recipes.lockfile import Lock, Pin, read_lock
from derivations.recipes.recipe import Build, Check, Recipe, Seal, Source

_SEPARATOR = "+"
# The wheels that a source distribution asks to be built with come before the system's own.
_INSTALL_TOOLS = """
mv .tools /build/tools
for wheel in /build/tools/*.whl; do
    python3 -P -c 'import sys, install_project as p; p.install(*sys.argv[1:])' \\
        "$wheel" /build/tools lib
done
export PATH=/build/tools/bin:$PATH PYTHONPATH=/build/tools/lib${PYTHONPATH:+:$PYTHONPATH}
"""


def is_sdist(pin: Pin) -> bool:
    return not pin.file.endswith(".whl")


def sdists_of(graph: Graph, choice: Choice) -> list[Choice]:
    """A recipe for each source distribution that `choice` pins, and its requires do not provide."""
    file, recipe = choice
    if not recipe.imports or recipe.imports.registry != "pypi" or not recipe.imports.packages:
        return []
    platform = graph.platform.name
    lock = read_lock(file.lock_to_read(recipe, graph.platform), recipe, platform)
    if not (pins := list(filter(is_sdist, lock.packages))):
        return []
    members = graph.ordered([choice], "run")[:-1]
    held = {h.name for _, member in members for of, h in provided_by(member) if of == "pypi"}
    return [
        graph.adopt(file, _recipe_for(pin, lock, recipe)) for pin in pins if pin.name not in held
    ]


def importer_of(name: str, catalogue: Catalogue) -> str:
    """IMPORT for `IMPORT+PROJECT`. Any other name stays as it is."""
    bare = name.partition("@")[0]
    importer = bare.rpartition(_SEPARATOR)[0]
    return importer if importer and not catalogue.has(bare) and catalogue.has(importer) else name


def _recipe_for(pin: Pin, lock: Lock, importer: Recipe) -> Recipe:
    sources = [Source(pypi=f"{pin.name}/{pin.file}", sha256=pin.sha256)]
    sources += [
        Source(pypi=f"{tool.name}/{tool.file}", sha256=tool.sha256, into=".tools", unpack=False)
        for tool in pin.build
    ]
    # The solver has met these, and they lie in the import.
    solved = [*lock.request.omit, *(p.name for p in lock.packages), *(u.name for u in lock.held)]
    return Recipe(
        name=f"{importer.name}{_SEPARATOR}{pin.name}"[:100],
        version=pin.version.replace("!", "."),
        license=pin.license,
        group=importer.group,
        requires=importer.requires,
        build_requires=importer.build_requires,
        provides={"pypi": (f"{pin.name}=={pin.version}",)},
        source=tuple(sources),
        build=Build(system="python", before=_INSTALL_TOOLS if pin.build else ""),
        seal=Seal(host_libraries=importer.seal.host_libraries),
        check=Check(ignore_requirements=(*solved, *importer.check.ignore_requirements)),
    )
