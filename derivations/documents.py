"""Read TOML as people save it, and say where it is wrong."""

import re
import tomllib
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from derivations.errors import InputError, suggest

_T = TypeVar("_T")
Table = dict[str, Any]
MAX_BYTES = 16 << 20


def read_text(path: str) -> str:
    """The file's text, without a byte-order mark and with Unix line ends."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError("unreadable", f"{path}: {error.strerror}", "check the path") from None
    if len(data) > MAX_BYTES:
        raise InputError("too-large", f"{path} is over {MAX_BYTES >> 20} MiB", "split it")
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("encoding", f"{path}:{line}: not UTF-8", "save it as UTF-8") from None
    return text.replace("\r\n", "\n")


def read_toml(path: str) -> Table:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        line = re.search(r"line (\d+)", place)
        raise InputError(
            "syntax",
            f"{path}{':' + line[1] if line else ''}: not valid TOML: {cause}",
            "text needs quotes, and a script with backslashes belongs between ''' marks",
        ) from None
    except RecursionError:
        raise InputError("too-deep", f"{path} is nested too deeply", "flatten it") from None


def dashed(table: Table, path: str) -> Table:
    """Accept `build_requires` for `build-requires`."""
    result = {key.replace("_", "-"): value for key, value in table.items()}
    if len(result) < len(table):
        twin = next(key for key in table if "_" in key and key.replace("_", "-") in table)
        raise InputError(
            "duplicate-key", f"{locate([path], twin)}: {twin} is given twice", "keep one spelling"
        )
    return result


def convert(table: Table, kind: type[_T], paths: Sequence[str]) -> _T:
    """Check `table`, which was read from `paths`, against the struct `kind`."""
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise _explain(str(error), kind, paths) from None


def locate(paths: Sequence[str], key: str, value: str = "") -> str:
    """`file:line` of the first line that sets `key` or holds `value`, else the first file."""
    name = re.sub(r"\\-|_", "[-_]", re.escape(key))
    pattern = re.escape(value) if value else rf"(?:^|[\[{{,.])[ \t]*\"?{name}\"?[ \t]*[=\].]"
    for path in paths:
        text = read_text(path)
        if found := re.search(pattern, text, re.MULTILINE):
            return f"{path}:{text.count(chr(10), 0, found.end()) + 1}"
    return paths[0]


def _explain(problem: str, kind: type, paths: Sequence[str]) -> InputError:
    cause, _, place = problem.partition(" - at ")
    place = place.rpartition("`$")[2].strip("`.")
    key = re.sub(r"\[.*?\]", "", place).rpartition(".")[2]
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        known = _keys(kind, place)
        return InputError(
            "unknown-key",
            f"{locate(paths, unknown[1])}: unknown key {unknown[1]}{place and ' in ' + place}",
            suggest(unknown[1], known, f"the keys here are {', '.join(known)}"),
        )
    if missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
        return InputError(
            "missing-key", f"{paths[0]}: {place or 'the file'} lacks {missing[1]}", "add that key"
        )
    hint = "the manual gives each key's form"
    if "matching regex" in cause:
        cause, hint = "has a form that is not allowed", f"it must match {cause.split('regex ')[1]}"
    elif re.match(r"Expected `str[^`]*`, got `(float|int|date|bool)`", cause):
        hint = f'put it in quotes, as in {key} = "1.10"'
    elif re.match(r"Expected `array[^`]*`, got `object`", cause):
        hint = f"write [[{key}]], with two brackets"
    elif cause.startswith("Expected `array"):
        hint = f'write a list, as in {key} = ["..."]'
    cause = cause.replace("`", "").replace("object", "table")
    return InputError("bad-value", f"{locate(paths, key)}: {place}: {cause}", hint)


def _keys(kind: type, place: str) -> list[str]:
    info: Any = msgspec.inspect.type_info(kind)
    for step in [*filter(None, re.sub(r"\[.*?\]", "", place).split(".")), None]:
        while not hasattr(info, "fields"):
            inner = getattr(info, "item_type", None) or getattr(info, "value_type", None)
            info = inner or next(t for t in info.types if hasattr(t, "fields"))
        if step is not None:
            info = next(field.type for field in info.fields if field.encode_name == step)
    return [field.encode_name for field in info.fields]
