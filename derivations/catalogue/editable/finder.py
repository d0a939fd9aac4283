"""Imports the modules of an editable pin from the directory where they are edited.

What only its build makes, such as a compiled module, still comes from the installed copy.
"""

import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location


class Finder:
    def __init__(self, places: dict[str, str]) -> None:
        """`places` has the path of each top-level package, or of each module less its `.py`."""
        self.places = places

    def find_spec(
        self, name: str, path: "list[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        top, *below = name.split(".")
        if top not in self.places:
            return None
        place = os.path.join(self.places[top], *below)
        if os.path.isfile(file := f"{place}/__init__.py"):
            copies = (os.path.join(d, name.rpartition(".")[2]) for d in path or sys.path if d)
            directories = list(dict.fromkeys([place, *filter(os.path.isdir, copies)]))
            return spec_from_file_location(name, file, submodule_search_locations=directories)
        return (
            spec_from_file_location(name, file) if os.path.isfile(file := f"{place}.py") else None
        )
