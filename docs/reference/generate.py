"""Write the tables of the reference pages from the code: `python -m docs.reference.generate`.

The text above MARK in each page is written by hand, and is kept.
"""

import argparse
import json
import re
import textwrap
from pathlib import Path

import msgspec
from msgspec import inspect as types

from derivations.recipes import recipe
from derivations.recipes.project import ProjectFile
from derivations.recipes.schema.json_schema import RecipeFile
from derivations.recipes.schema.key_descriptions import key_descriptions, tables_in
from store.commands import GROUPS, _common_flags, _dispatch
from store.settings import Settings

MARK = "<!-- The rest of this page is generated: python -m docs.reference.generate -->\n"
DIRECTORY = Path(__file__).parent
# What the pages call each form of text.
FORMS = {
    "name": recipe.Name,
    "version": recipe.Version,
    "package": recipe.Requirement,
    "provided package": recipe.Provided,
    "virtual package": recipe.Virtual,
    "variable": recipe.Variable,
    "relative path": recipe.Relative,
    "digest": recipe.Sha256,
    "commit": recipe.Commit,
    "size": recipe.Size,
    "duration": recipe.Duration,
    "AMD GPU target": recipe.AmdTarget,
    "Python version": recipe.PythonSeries,
}
PLAIN_TYPES = {
    types.BoolType: "boolean",
    types.IntType: "integer",
    types.DateType: "date",
    types.AnyType: "value",
}
# Fields that only flags can set. The settings file refuses them.
NOT_KEYS = {(Settings, "weakened"), (Settings, "project"), (Settings, "first-recipes")}


def pages():
    """Return the text that each page should have, by its file."""
    linked = {}
    generated = {"commands.md": commands()}
    for page, struct in (("recipe", RecipeFile), ("project", ProjectFile), ("settings", Settings)):
        generated[f"{page}.md"] = KeyPage(f"{page}.md", linked).blocks(struct)
    texts = {}
    for name, blocks in generated.items():
        head = (DIRECTORY / name).read_text(encoding="utf-8").partition(MARK)[0]
        texts[DIRECTORY / name] = head + MARK + "".join(f"\n{block}\n" for block in blocks)
    return texts


def commands():
    shared = {}
    for title, add in (
        ("Flags of every command", _common_flags.add_common),
        ("Flags for building", _common_flags.add_building),
    ):
        add(parser := argparse.ArgumentParser(add_help=False))
        shared[title] = [argument_row(action) for action in parser._actions]
    rows = [
        (title.capitalize(), ", ".join(f"[`{name}`](#store-{name})" for name in names))
        for title, names in GROUPS.items()
    ]
    yield table(("Task", "Commands"), rows)
    for title, rows in shared.items():
        yield from (f"## {title}", table(("Flag", "Meaning"), rows))
    for title, names in GROUPS.items():
        yield f"## {title.capitalize()}"
        for name in names:
            yield from command(name, *shared.values())


def command(name, common, building):
    _, parser = _dispatch._parser(name)
    text, _, examples = f"{parser.description}\n\n{parser.epilog}".partition("example: ")
    yield from (f"### `store {name}`", markdown(text.strip()))
    yield f"```text\nusage: {usage(parser)}\n```"
    rows = [argument_row(action) for action in parser._actions if action.dest != "help"]
    builds = set(building) <= set(rows)
    if own := [row for row in rows if row not in common and not (builds and row in building)]:
        yield table(("Argument", "Meaning"), own)
    if builds:
        yield "This command also takes the [flags for building](#flags-for-building)."
    yield "\n".join(["```sh", *map(str.strip, examples.strip().splitlines()), "```"])


def usage(parser):
    """argparse's own usage line differs between Pythons, and repeats every flag."""
    if parser.usage:
        return parser.usage % {"prog": parser.prog}
    shapes = {"?": "[{}]", "*": "[{}...]", "+": "{}...", None: "{}"}
    words = [parser.prog]
    for action in parser._get_positional_actions():
        takes_one = action.dest == "names" and parser.get_default("name_count") == "?"
        count = "?" if takes_one else action.nargs
        words.append(shapes[count].format(value_of(action)))
    words += [spelling(action) for action in parser._get_optional_actions() if action.required]
    for group in parser._mutually_exclusive_groups:
        if group.required:
            words.append(f"({' | '.join(map(spelling, group._group_actions))})")
    return " ".join([*words, "[flags]"])


def value_of(action):
    if action.choices:
        return f"{{{','.join(action.choices)}}}"
    return action.metavar or action.dest.upper()


def spelling(action):
    value = value_of(action) if action.nargs != 0 else ""
    return f"{', '.join(action.option_strings)} {value}".strip()


def argument_row(action):
    assert action.help, f"{spelling(action)} has no help"
    text = f"{action.help[0].upper()}{action.help[1:]}."
    if "Append" in type(action).__name__:
        text += " You can repeat this flag."
    return f"`{spelling(action)}`", markdown(text)


def markdown(text):
    """Put the flags and addresses of a help text into code type, where they are not yet."""
    code = r"`[^`]*`|((?<![\w-])--[a-z-]+|[\w()]+://[\w:]*)"
    return re.sub(code, lambda found: f"`{found[1]}`" if found[1] else found[0], text)


class KeyPage:
    """The tables of one file's keys. `linked` holds where each struct is described, on any page."""

    def __init__(self, page, linked):
        self.page, self.linked = page, linked
        self.waiting, self.forms = [], {}

    def blocks(self, struct):
        yield from ("## Top-level keys", self.keys(struct, ""))
        while self.waiting:
            struct, path, heading = self.waiting.pop(0)
            about = textwrap.fill(" ".join(struct.__doc__.split()), 100, break_on_hyphens=False)
            yield from (f"## `{heading}`", about, self.keys(struct, f"{path}."))
        rows = [(name, self.forms[name]) for name in FORMS if name in self.forms]
        yield from ("## Forms of text", table(("Type", "Write"), rows))

    def keys(self, struct, above):
        descriptions, rows = key_descriptions(struct), []
        for field in types.type_info(struct).fields:
            if (struct, key := field.encode_name) not in NOT_KEYS:
                assert key in descriptions, f"{struct.__name__}.{field.name} has no description"
                kind = self.type_text(field.type, above + key)
                rows.append((f"`{key}`", kind, default_text(field), descriptions[key]))
        return table(("Key", "Type", "Default", "Meaning"), rows)

    def type_text(self, kind, path, in_list=False):
        match kind:
            case types.StructType():
                return self.link(kind.cls, path, in_list)
            case types.Metadata():
                return self.form(kind) or self.type_text(kind.type, path)
            case types.StrType():
                return "text"
            case types.LiteralType():
                return " or ".join(f'`"{value}"`' for value in kind.values)
            case types.VarTupleType():
                return f"list of {self.type_text(kind.item_type, path, in_list=True)}"
            case types.DictType(value_type=types.AnyType()):
                return "table"
            case types.DictType():
                keys = self.type_text(kind.key_type, path)
                return f"table: {keys} → {self.type_text(kind.value_type, f'{path}.NAME')}"
            case types.UnionType():
                choices = (one for one in kind.types if not isinstance(one, types.NoneType))
                return " or ".join(self.type_text(one, path) for one in choices)
        return PLAIN_TYPES[type(kind)]

    def form(self, kind):
        name = next((name for name, form in FORMS.items() if types.type_info(form) == kind), "")
        if name:
            self.forms[name] = kind.extra_json_schema["description"]
        return name

    def link(self, struct, path, in_list):
        if struct not in self.linked:
            heading = f"[[{path}]]" if in_list else f"[{path}]"
            self.linked[struct] = self.page, heading
            self.waiting.append((struct, path, heading))
        page, heading = self.linked[struct]
        anchor = re.sub(r"[^\w-]", "", heading.lower())
        return f"[`{heading}`]({page if page != self.page else ''}#{anchor})"


def default_text(field):
    if field.required:
        return "required"
    if field.default is msgspec.NODEFAULT or field.default in ("", (), None):
        return ""
    return "" if tables_in(field.type) else f"`{json.dumps(field.default)}`"


def table(head, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (head, *rows)]
    first, *rest = (f"| {line} |" for line in lines)
    return "\n".join([first, "|" + "---|" * len(head), *rest])


if __name__ == "__main__":
    for file, text in pages().items():
        file.write_text(text, encoding="utf-8")
