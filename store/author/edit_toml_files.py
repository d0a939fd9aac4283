"""Write TOML files, and edit them with their comments, layout, line ends and encoding kept."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import tomlkit
from tomlkit.items import String

from derivations.errors import InputError
from derivations.recipes.read_toml_files import decode_text, read_toml
from derivations.recipes.recipe import Import
from store.base.safe_user_file_edits import Change
from store.registries.interface import registry_named
from store.registries.requested_indexes import Demand
from store.settings import Settings

_WIDTH = 80


def edited(path: str, edit: Callable[[Any], None]) -> Change:
    """Return a change for `change_files` that calls `edit` on the file's tomlkit document.

    The change raises InputError if the file is not valid TOML.
    """

    def change(data: bytes | None) -> bytes | None:
        read_toml(path, {} if data is None else {path: data})
        if data is None:
            return None
        saved = decode_text(data, path)
        edit(document := tomlkit.parse(saved.text))
        return document.as_string().replace("\n", saved.line_end).encode(saved.encoding)

    return change


def appended(path: str, tables: bytes) -> Change:
    """Return a change for `change_files` that adds the TOML `tables` at the end of the file."""

    def change(data: bytes | None) -> bytes:
        saved = decode_text(data or b"", path)
        text = f"{saved.text.rstrip()}\n\n{tables.decode()}"
        return text.replace("\n", saved.line_end).encode(saved.encoding)

    return change


def created(path: str, data: bytes, hint: str = "edit it, or move it away") -> Change:
    """Return a change for `change_files` that writes a new file.

    The change raises InputError if the file exists with other content. The same content is
    accepted, so that an interrupted command can be run again.
    """

    def change(old: bytes | None) -> bytes:
        if old not in (None, data):
            raise InputError("exists", f"{path} is there already", hint)
        return data

    return change


def set_text(table: Any, key: str, text: str) -> None:
    """Set `key` to `text`, and keep the kind of quotes that the old value had."""
    old = table.get(key)
    literal = isinstance(old, String) and old.as_string()[0] == "'" and "'" not in text
    table[key] = tomlkit.string(text, literal=literal)


def import_table(
    settings: Settings, request: Import, where: str, demands: Sequence[Demand]
) -> dict[str, Any]:
    """Return the `[import]` table of a new recipe, which is empty if there are no packages.

    `demands` are the indexes and channels that the file `where` asks for. Raises InputError if the
    settings do not give them.
    """
    if request.packages or demands:
        registry_named(request.registry).require_sources(settings, request, where, demands)
    return msgspec.structs.asdict(request) if request.packages else {}


def rendered(table: Mapping[str, Any]) -> bytes:
    """Return `table` as TOML, in which long lists get one item a line.

    Empty values are left out, except in a table `environment`, where "" sets a variable.
    """
    try:
        return tomlkit.dumps(_laid_out(table)).encode()
    except UnicodeEncodeError as error:
        line = ascii(error.object[: error.end].rpartition("\n")[2])
        raise InputError("encoding", f"{line} is not UTF-8", "rename it") from None


def _laid_out(value: Any, name: str = "") -> Any:
    if isinstance(value, Mapping):
        kept = (key for key, item in value.items() if item or (name, item) == ("environment", ""))
        return {key: _laid_out(value[key], key) for key in kept}
    if isinstance(value, str):
        if "\n" not in value:
            return value
        # TOML drops a line end that follows the opening quotes.
        return tomlkit.value(f'"""\n{tomlkit.string(value, multiline=True).as_string()[3:]}')
    if not isinstance(value, list | tuple):
        return value
    if isinstance(value[0], Mapping):
        return list(map(_laid_out, value))
    array = tomlkit.array()
    array.extend(value)
    return array.multiline(len(array.as_string()) > _WIDTH)
