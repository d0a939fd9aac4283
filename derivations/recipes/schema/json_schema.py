"""A JSON Schema of recipe files, made from the structs that recipes are checked against."""

from typing import Any

import msgspec

from derivations.recipes.recipe import Name, Recipe, Version
from derivations.recipes.schema.key_descriptions import key_descriptions, tables_in

_Schema = dict[str, Any]


class RecipeFile(Recipe, frozen=True):
    """A recipe of store."""

    template: Name = ""
    """A template to merge into the recipe: the file `templates/NAME.toml` in a recipe directory.
    Tables are merged, lists are joined, and for any other key the recipe's value wins.
    """
    versions: dict[Version, dict[str, Any]] = {}
    """One table for each version of the package, such as `[versions."1.9"]`. The keys of a
    version's table are merged over the top-level keys, in the same way as a recipe's keys over a
    template's.
    """


def recipe_schema() -> _Schema:
    """Return the JSON Schema of recipes. It checks keys and forms, not that files exist."""
    tables: _Schema = msgspec.json.schema(RecipeFile)["$defs"]
    for struct in tables_in(msgspec.inspect.type_info(RecipeFile)):
        table = tables[struct.__name__]
        # A template or a version's table may supply what is required.
        del table["required"]
        keys, descriptions = table["properties"], key_descriptions(struct)
        for name, key in keys.items():
            form = f" Write {key['description']}." if "description" in key else ""
            key["description"] = descriptions[name] + form
            if not key.get("default"):
                key.pop("default", None)
        keys |= {name.replace("-", "_"): key for name, key in keys.items()}
    version = tables.pop("RecipeFile")
    versions = version["properties"].pop("versions")
    versions["additionalProperties"] = {"$ref": "#/$defs/Version"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **version,
        "title": "Recipe",
        "properties": version["properties"] | {"versions": versions},
        "required": ["name"],
        "$defs": tables | {"Version": version | {"title": "Version"}},
    }
