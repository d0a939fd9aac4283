"""Write TOML files, and edit them with their comments, layout, line ends and encoding kept."""

import codecs
import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

import tomlkit
from tomlkit.items import String

from derivations.documents import read_text, read_toml
from derivations.errors import InputError
from store.base import disk

_ENCODINGS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_WIDTH = 80


@contextlib.contextmanager
def editing(path: str) -> Iterator[Any]:
    """Yield the file's document, and save it if the block succeeds. Raises InputError."""
    read_toml(path)
    data, document = disk.read_bytes(path), tomlkit.parse(read_text(path))
    yield document
    mark = next(filter(data.startswith, _ENCODINGS), b"")
    encoding, text = _ENCODINGS.get(mark, "utf-8"), document.as_string()
    if "\r\n" in data.decode(encoding):
        text = text.replace("\n", "\r\n")
    mode = os.stat(path).st_mode & 0o777
    disk.write_atomically(os.path.realpath(path), mark + text.encode(encoding), mode)


def set_text(table: Any, key: str, text: str) -> None:
    """Replace a value, in the kind of quotes that it had."""
    old = table.get(key)
    literal = isinstance(old, String) and old.as_string()[0] == "'" and "'" not in text
    table[key] = tomlkit.string(text, literal=literal)


def rendered(table: Mapping[str, Any]) -> bytes:
    """A new file's text. Empty values are left out, and long lists get one item a line."""
    try:
        return tomlkit.dumps(_laid_out(table)).encode()
    except UnicodeEncodeError as error:
        line = ascii(error.object[: error.end].rpartition("\n")[2])
        raise InputError("encoding", f"{line} is not UTF-8", "rename it") from None


def _laid_out(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _laid_out(item) for key, item in value.items() if item}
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


def create_files(files: Mapping[str, bytes]) -> list[str]:
    """Write all of `files`. Raises InputError, and writes none, if one is there already."""
    for path in filter(os.path.lexists, files):
        raise InputError("exists", f"{path} is there already", "edit it, or move it away")
    for path, data in files.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        disk.write_atomically(path, data)
    return list(files)
