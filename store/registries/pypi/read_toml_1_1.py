"""Read the TOML files of other tools, which may use forms that are newer than `tomllib`."""

import contextlib

from derivations.errors import InputError
from derivations.recipes.read_toml_files import Table, read_text, read_toml


def read_other_toml(path: str) -> Table:
    """Parse a file as `read_toml` does, but take TOML 1.1 too, as uv and pixi do."""
    try:
        return read_toml(path)
    except InputError as error:
        if error.reason == "syntax":
            import tomlkit

            with contextlib.suppress(tomlkit.exceptions.TOMLKitError, ValueError, RecursionError):
                return tomlkit.parse(read_text(path)).unwrap()
        raise
