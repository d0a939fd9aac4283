"""Start a project: write its store.toml, with the pins of a pip or conda requirements file."""

import glob
import os

import msgspec

from derivations import canonical
from derivations.catalogue import Catalogue
from derivations.recipes.pin_tables import ALL_PINS, PYTHON
from derivations.recipes.platforms import DEFAULT_PLATFORM
from derivations.recipes.project import PROJECT_FILE, name_for
from derivations.recipes.recipe import Import
from store.author.editing import created, import_table, rendered
from store.author.read_environment_files import PinList, read_pins
from store.author.write_pin_tables import pin_tables
from store.base.user_files import change_files
from store.context import Context
from store.realise.environment_link import ignoring_link
from store.settings import Settings


class Written(msgspec.Struct, frozen=True):
    """The `files` that a command wrote, and `notes` on what the user must still do."""

    files: list[str]
    notes: list[str] = []


def init(context: Context, directory: str = ".", platform: str = "", pins: str = "") -> Written:
    """Write a `store.toml` into `directory`, with the packages of the pip or conda file `pins`.

    The notes list what `pins` says that a recipe cannot express. Raises InputError, and writes
    nothing, if one of the files exists with other content, or if `pins` asks for an index or a
    channel that the settings do not give.
    """
    settings, top = context.settings, os.path.abspath(directory)
    catalogue = Catalogue([*settings.first_recipes, *settings.recipes])
    facts = catalogue.platform(platform or DEFAULT_PLATFORM)
    found = read_pins(pins, facts) if pins else PinList()
    recipes = _conda_recipe(settings, found, pins)
    tables = _pin_tables(settings, found, pins, list(recipes))
    packages = list(recipes) or ([PYTHON] if found.has_python and not tables else [])
    name = name_for(top)
    if catalogue.has(name) or name in (*recipes, ALL_PINS):
        # A recipe comes first, so `store pull` could never mean this project.
        name = f"{name[:92]}-project"
    # Not random, so that a run which was cut short writes the same file again.
    id = canonical.digest("project", [os.uname().nodename, os.getuid(), top])[:12]
    head = rendered({"name": name, "id": id}) + (
        rendered({"packages": packages}) or b"packages = []\n"
    )
    files = {f"{top}/recipes/{name}.toml": data for name, data in recipes.items()}
    if not recipes and not glob.glob("*", root_dir=f"{top}/recipes"):
        # git keeps no empty directory.
        files[f"{top}/recipes/.gitkeep"] = b""
    # This comes last, so that there is no project until all of it is there.
    head += rendered({"recipes": ["recipes"], "platform": facts.name})
    files[f"{top}/{PROJECT_FILE}"] = head + tables
    changes = {path: created(path, data) for path, data in files.items()}
    change_files({f"{top}/.gitignore": ignoring_link} | changes)
    return Written(list(reversed(files)), [f"not carried over: {text}" for text in found.left_out])


def _conda_recipe(settings: Settings, found: PinList, where: str) -> dict[str, bytes]:
    """Return the text of a recipe that imports the conda requirements in `found`, by its name."""
    request = Import("conda", tuple(found.conda))
    if not (table := import_table(settings, request, where, found.conda_demands)):
        return {}
    head = {"name": "conda-pins", "version": "1", "requires": [PYTHON] if found.has_python else []}
    return {"conda-pins": rendered(head | {"import": table, "environment": found.variables})}


def _pin_tables(settings: Settings, found: PinList, where: str, requires: list[str]) -> bytes:
    """Return the project's tables for the PyPI requirements in `found`."""
    pypi = found.pypi
    hashes = {name: tuple(digests) for name, digests in pypi.hashes.items()}
    wheels = Import("pypi", (*pypi.packages,), (*pypi.omit,), (*pypi.constraints,), hashes=hashes)
    if not import_table(settings, wheels, where, pypi.demands):
        return b""
    options = {"requires": requires, "environment": {} if requires else found.variables}
    return b"\n" + pin_tables(wheels, options)
