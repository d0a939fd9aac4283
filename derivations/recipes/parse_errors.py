"""Find the line that a parser's error is about, and give a hint in plain words."""

import re
import unicodedata
from typing import Any

import msgspec

from derivations.errors import suggest

_TABLES = re.compile(r"\s*\[\s*\{")
_SYNTAX_HINTS = {
    r"(<{7}|={7}|>{7})( |$)": "finish the merge that left these marks",
    r"```": "remove the Markdown fence",
    r"[\w-]+:( |$)": "write key = value, with no colon",
    r"[^#]*= *(True|False)\b": "write true and false in lower case",
    r"(//|;)": "a comment starts with #",
}


def key_pattern(key: str) -> re.Pattern[str]:
    """Return a pattern for where TOML or JSON sets `key`, or opens a table of that name."""
    name = re.sub(r"\\-|_", "[-_]", re.escape(key))
    return re.compile(rf"""(?:^|[\[{{,.])[ \t]*+["']?({name})["']?[ \t]*[=:\].]""", re.MULTILINE)


def offset_of(text: str, place: str, version: str = "") -> int | None:
    """Return the offset at which `text` sets `place`, such as `source[1].url`, or None.

    The `[versions]` tables of `version` are searched first.
    """
    heads = list(re.finditer(r"""^[ \t]*+\[+versions\.["']?([^"'\]\n]*)""", text, re.MULTILINE))
    spans = [
        (head.start(), after.start() if after else len(text))
        for head, after in zip(heads, [*heads[1:], None], strict=False)
        if head[1] == version
    ]
    found = (_follow(text[:end], start, place) for start, end in [*spans, (0, len(text))])
    return next((offset for offset in found if offset is not None), None)


def _follow(text: str, at: int, place: str) -> int | None:
    for key, index in re.findall(r"([^.\[\]]+)(?:\[(\d+)\])?", place):
        matches = list(key_pattern(key).finditer(text, at))
        if not matches:
            return None
        at = matches[0].start(1)
        if index and matches[0][0].endswith("]"):
            headers = [found for found in matches if found[0].endswith("]")]
            at = headers[min(int(index), len(headers) - 1)].start(1)
        elif index and (
            opening := next((m for m in matches if _TABLES.match(text, m.end())), None)
        ):
            tables = list(re.compile(r"[\[,]\s*(\{)").finditer(text, opening.end()))
            at = tables[min(int(index), len(tables) - 1)].start(1)
    return at


def syntax_hint(line: str, cause: str) -> str:
    for pattern, hint in _SYNTAX_HINTS.items():
        if re.match(pattern, line.lstrip()):
            return hint
    if hint := character_hint(line):
        return hint
    if "overwrite" in cause or "twice" in cause:
        return "give each key and each table once"
    return "text needs quotes, and a script with backslashes belongs between ''' marks"


def character_hint(line: str) -> str:
    """Return a hint that names the line's first invisible character or curly quote, or ''."""
    for character in line:
        is_control = character < " " and character != "\t"
        if is_control or unicodedata.category(character) in ("Cf", "Pf", "Pi", "Zs"):
            name = unicodedata.name(character, "a control character").lower()
            if character != " ":
                return f"the line holds U+{ord(character):04X} ({name}): retype it in plain text"
    return ""


def unknown_key_hint(kind: type, place: str, key: str) -> str:
    known = _keys(kind, place)
    if key.replace("_", "-") in _keys(kind, "") and place:
        return f"move {key} above the first [table], as all below one belongs to it"
    return suggest(key.lower(), known, f"the keys here are {', '.join(known)}")


def value_problem(kind: type, key: str, cause: str) -> tuple[str, str]:
    """Reword `cause`, msgspec's reason for refusing the value of `key`. Return it with a hint."""
    hint = "the manual gives each key's form"
    if "matching regex" in cause:
        form = _form_of(msgspec.json.schema(kind), cause.partition("regex ")[2])
        return "has a form that is not allowed", f"write {form}" if form else hint
    if cause.startswith("Invalid enum value"):
        choices = _choices_of(msgspec.json.schema(kind), key)
        hint = f"write one of {choices}" if choices else hint
        return cause.replace("Invalid enum value", "cannot be"), hint
    if re.match(r"Expected `[^`]*str[^`]*`, got `(float|int|date|datetime|bool)`", cause):
        hint = f'put it in quotes, as in {key} = "..."'
    elif re.match(r"Expected `(int|bool)`, got `str`", cause):
        hint = "write it without quotes"
    elif re.match(r"Expected `array[^`]*`, got `object`", cause):
        hint = f"write [[{key}]], with two brackets"
    elif re.match(r"Expected `object[^`]*`, got `array`", cause):
        hint = f"write [{key}], with one bracket"
    elif cause.startswith("Expected `array"):
        hint = f'write a list, as in {key} = ["..."]'
    return cause.replace("`", "").replace("object", "table").replace("Object", "table"), hint


def _form_of(schema: Any, quoted_pattern: str) -> str:
    if isinstance(schema, dict):
        if repr(schema.get("pattern")) == quoted_pattern and "description" in schema:
            return str(schema["description"])
        schema = list(schema.values())
    found = (_form_of(inner, quoted_pattern) for inner in schema if isinstance(inner, dict | list))
    return next(filter(None, found), "")


def _choices_of(schema: Any, key: str) -> str:
    for table in schema["$defs"].values():
        field = table.get("properties", {}).get(key, {})
        if choices := field.get("enum") or field.get("propertyNames", {}).get("enum"):
            return ", ".join(choices)
    return ""


def _keys(kind: type, place: str) -> list[str]:
    info: Any = msgspec.inspect.type_info(kind)
    for step in [*filter(None, re.sub(r"\[.*?\]", "", place).split(".")), None]:
        while not hasattr(info, "fields"):
            inner = getattr(info, "item_type", None) or getattr(info, "value_type", None)
            info = inner or next(t for t in info.types if hasattr(t, "fields"))
        if step is not None:
            info = next(field.type for field in info.fields if field.encode_name == step)
    return [field.encode_name for field in info.fields]
