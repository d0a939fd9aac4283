"""Read users' text and TOML files, with errors that name the file and the line."""

import io
import json
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from derivations.errors import InputError
from derivations.recipes import parse_errors

_T = TypeVar("_T")
Table = dict[str, Any]
MAX_BYTES = 16 << 20
_USUAL_BYTES = 1 << 15
MAX_DEPTH = 100
# tomllib's time and memory grow with the square of the number of parts in a dotted key.
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{MAX_DEPTH}}}")
# One that is not closed also matches, so that no text is scanned twice.
_STRING_OR_COMMENT = (
    r'(?s)"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+"
)


# By path, what files will hold once a command has succeeded. They are read in place of the files.
Drafts = Mapping[str, bytes]
NO_DRAFTS: Drafts = {}


class SavedText(msgspec.Struct, frozen=True):
    """A file's text with LF line ends, and the encoding and line end that it was saved with."""

    text: str
    encoding: str
    line_end: str


def read_text(path: str, drafts: Drafts = NO_DRAFTS) -> str:
    """Return the file's text, with no byte-order mark and with LF line ends. Raises InputError."""
    if path in drafts:
        return decode_text(drafts[path], path).text
    data = b""
    try:
        with open(path, "rb", buffering=0) as file:
            # Python allocates all that it is asked for, which costs more than a small file does.
            while len(data) <= MAX_BYTES and (more := file.read(_USUAL_BYTES + len(data))):
                data += more
    except OSError as error:
        raise InputError("unreadable", f"{path}: {error.strerror}", "check the path") from None
    if len(data) > MAX_BYTES:
        raise InputError("too-large", f"{path} is over {MAX_BYTES >> 20} MiB", "split it")
    return decode_text(data, path).text


def decode_text(data: bytes, path: str) -> SavedText:
    """Decode the bytes of the file `path`: UTF-8, or UTF-16 as Windows' tools write it.

    Raises InputError for another encoding, and for a CR that may be either data or a line end.
    """
    encoding = json.detect_encoding(data)
    try:
        raw = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("encoding", f"{path}:{line}: not UTF-8", "save it as UTF-8") from None
    stream = io.StringIO(raw, newline=None)
    if isinstance(stream.newlines, str):
        return SavedText(stream.read(), encoding, stream.newlines)
    if lone := re.search("\r(?!\n)", raw):
        raise InputError(
            "encoding",
            f"{path}:{line_at(raw, lone.start())}: a lone CR, in a file whose lines end in LF",
            "save it with one kind of line end; in a script, write a CR that is data as $'\\r'",
        )
    return SavedText(stream.read(), encoding, "\n")


def read_toml(path: str, drafts: Drafts = NO_DRAFTS) -> Table:
    """Parse a TOML file. Raises InputError, with the line and a hint, if it is not valid."""
    text = read_text(path, drafts)
    too_deep = InputError("too-deep", f"{path} is nested over {MAX_DEPTH} deep", "flatten it")
    if text.count(".") >= MAX_DEPTH and _DEEP_KEY.search(re.sub(_STRING_OR_COMMENT, "x", text)):
        raise too_deep
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        found = re.fullmatch(r"(.*) \(at (?:line (\d+), .*|end of document)\)", str(error), re.S)
        if not found:
            raise InputError(
                "syntax", f"{path}: a number is too long", "put it in quotes"
            ) from None
        line = int(found[2] or text.rstrip().count("\n") + 1)
        hint = parse_errors.syntax_hint(text.split("\n")[line - 1], found[1])
        raise InputError("syntax", f"{path}:{line}: not valid TOML: {found[1]}", hint) from None
    # Each level takes one of these characters.
    if sum(map(text.count, "[{.")) + 2 >= MAX_DEPTH and _is_too_deep(table):
        raise too_deep
    return table


def dashed(table: Table, path: str) -> Table:
    """Return `table` with dashes in its keys, so that `build_requires` means `build-requires`."""
    result: Table = {}
    for key, value in table.items():
        if (plain := key.replace("_", "-")) in result:
            where = locate([path], key)
            raise InputError("duplicate-key", f"{where}: {key} is given twice", "keep one spelling")
        result[plain] = value
    return result


def convert(table: Table, kind: type[_T], paths: Sequence[str], version: str = "") -> _T:
    """Check `table`, read from `paths` and perhaps for one `version`, against the struct `kind`."""
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise as_input_error(error, kind, paths, version) from None


def locate(paths: Sequence[str], key: str, value: str = "") -> str:
    """Return `file:line` of the first line that sets `key` or holds `value`, or the first file."""
    pattern = re.compile(re.escape(value)) if value else parse_errors.key_pattern(key)
    # A draft may have no file yet.
    for path in filter(os.path.exists, paths):
        text = read_text(path)
        if found := pattern.search(text):
            return f"{path}:{line_at(text, found.end())}"
    return paths[0]


def error_at(
    paths: Sequence[str], key: str, problem: str, hint: str, reason: str = "bad-value"
) -> InputError:
    """Return an error that names the line of `key` in the first of `paths` that has it."""
    return InputError(reason, f"{locate(paths, key)}: {problem}", hint)


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def as_input_error(
    error: msgspec.ValidationError, kind: type, paths: Sequence[str], version: str = ""
) -> InputError:
    """Reword msgspec's error about a table of type `kind`, and add the file, line and a hint."""
    parts = re.fullmatch(r"(.*?)(?: - at (?:`key` in )?`\$\.?([^`]*)`)?", str(error), re.DOTALL)
    assert parts
    cause, place = parts[1], (parts[2] or "").replace("[...]", "")

    def where(place: str) -> str:
        if not place:
            return paths[0]
        for path in paths:
            text = read_text(path)
            if (offset := parse_errors.offset_of(text, place, version)) is not None:
                return f"{path}:{line_at(text, offset)}"
        return paths[0]

    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        key = unknown[1]
        return InputError(
            "unknown-key",
            f"{where(f'{place}.{key}')}: unknown key {key}{place and ' in ' + place}",
            parse_errors.unknown_key_hint(kind, place, key),
        )
    if missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
        return InputError(
            "missing-key",
            f"{where(place)}: {place or 'the file'} lacks {missing[1]}",
            "add that key",
        )
    key = re.sub(r"\[.*?\]", "", place).rpartition(".")[2]
    cause, hint = parse_errors.value_problem(kind, key, cause)
    return InputError("bad-value", f"{where(place)}: {place or 'the file'}: {cause}", hint)


def _is_too_deep(table: Table) -> bool:
    level: list[Any] = [table]
    for _ in range(MAX_DEPTH):
        values = (v for own in level for v in (own.values() if isinstance(own, dict) else own))
        if not (level := [value for value in values if isinstance(value, dict | list)]):
            return False
    return True
