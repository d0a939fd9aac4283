"""Start a project: write its store.toml, with the packages of another tool's file."""

import glob
import os
from collections.abc import Collection

import msgspec

from derivations import canonical
from derivations.catalogue import Catalogue
from derivations.recipes.project import PROJECT_FILE, name_for
from derivations.recipes.project_pin_tables import ALL_PINS
from store.author.edit_toml_files import created, rendered
from store.author.other_tools.requested_packages import Carried
from store.base.safe_user_file_edits import change_files
from store.context import Context
from store.realise.store_env_symlink import ignoring_link


class Written(msgspec.Struct, frozen=True):
    """The `files` that a command wrote, and `notes` on what the user must still do."""

    files: list[str]
    notes: list[str] = []


def init(
    context: Context,
    directory: str = ".",
    platform: str = "",
    pins: str = "",
    parts: Collection[str] = (),
) -> Written:
    """Write a `store.toml` into `directory`, with the packages of the file `pins`.

    That is a file of pip, conda, uv or pixi. `parts` are extras, dependency groups, features or
    environments to take from it too. The notes list what it says that a project cannot express.
    Raises InputError, and writes nothing, if one of the files exists with other content, or if
    `pins` asks for an index or a channel that the settings do not give.
    """
    settings, top = context.settings, os.path.abspath(directory)
    catalogue = Catalogue([*settings.first_recipes, *settings.recipes])
    facts = catalogue.platform(platform)
    carried = Carried()
    if pins:
        # Imported late, as it loads conda's library.
        from store.author.other_tools.convert_to_project import carry_over

        carried = carry_over(context, catalogue, facts, pins, parts, top)
    recipes = carried.recipes
    name = name_for(top)
    if catalogue.has(name) or name in (*recipes, ALL_PINS):
        # A recipe comes first, so `store pull` could never mean this project.
        name = f"{name[:92]}-project"
    # Not random, so that a run which was cut short writes the same file again.
    id = canonical.digest("project", [os.uname().nodename, os.getuid(), top])[:12]
    head = rendered({"name": name, "id": id}) + (
        rendered({"packages": carried.packages}) or b"packages = []\n"
    )
    files = {f"{top}/recipes/{name}.toml": data for name, data in recipes.items()}
    files |= {f"{top}/{path}": data for path, data in carried.locks.items()}
    if not recipes and not glob.glob("*", root_dir=f"{top}/recipes"):
        # git keeps no empty directory.
        files[f"{top}/recipes/.gitkeep"] = b""
    head += rendered({"recipes": ["recipes"], "platform": facts.name, "python": carried.python})
    # This comes last, so that there is no project until all of it is there.
    files[f"{top}/{PROJECT_FILE}"] = head + carried.tables
    changes = {path: created(path, data) for path, data in files.items()}
    change_files({f"{top}/.gitignore": ignoring_link} | changes)
    return Written(list(reversed(files)), carried.notes)
