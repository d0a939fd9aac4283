"""Generate module files for an export: one in Lua for Lmod, one in Tcl for Environment Modules."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from derivations.recipes.recipe import Environment
from store.base.escape_text import without_controls
from store.base.shell_syntax import SYSTEM_ITEMS, TOP, Default, lua_word
from store.base.templates import render
from store.objects.generated_trees import TreePlan, file_node
from store.objects.store_path import StorePath

# Environment Modules reads what follows one of these as a variant, but lets a name end in `+`.
_VARIANT_SIGN = re.compile(r"~|\+(?!\+*(/|$))")


def _tcl_word(text: str) -> str:
    def quote(part: str) -> str:
        def escape(found: re.Match[str]) -> str:
            return f"\\u{code:04x}" if (code := ord(found[0])) <= 0xFFFF else found[0]

        return re.sub(r'[^ -~]|[][{}"$\\]', escape, part)

    return '"' + "${top}".join(map(quote, text.split(TOP))) + '"'


class _Language(NamedTuple):
    """The syntax of Lua or Tcl module files: how to quote, and a template for each statement."""

    template: str
    suffix: str
    word: Callable[[str], str]
    begin: str
    set: str
    default: str
    prepend: str
    append: str
    cache: str
    skip: str
    end: str


_LANGUAGES = (
    _Language(
        "module.lua",
        ".lua",
        lua_word,
        'if backend == "{}" then',
        '    pushenv("{}", {})',
        '    set_default("{}", {})',
        '    prepend_path("{}", {})',
        '    append_path("{}", {})',
        '    move_cache("{}")',
        '    skip("{}")',
        "end",
    ),
    _Language(
        "module.tcl",
        "",
        _tcl_word,
        'if {{$backend eq "{}"}} {{',
        "    pushenv {} {}",
        "    set_default {} {}",
        "    prepend-path {} {}",
        "    append-path {} {}",
        "    move_cache {}",
        "    skip {}",
        "}",
    ),
)


def module_files(
    first: StorePath,
    project: str,
    variables: Mapping[str, Environment],
    caches: Mapping[str, Sequence[str]],
) -> TreePlan:
    """Plan the Lmod and Tcl module files, named for `project` or else the package `first`.

    For each of CPU, CUDA and ROCm, `variables` has what to set, and `caches` the variables that
    locate GPU kernel caches.
    """
    description = without_controls(first.manifest.about.description or project or first.name)
    name = f"modulefiles/{project or first.name}/{first.manifest.derivation.version}"
    files: TreePlan = {}
    for language in _LANGUAGES:
        lines = []
        for backend, own in variables.items():
            lines.append(language.begin.format(backend))
            for variable, value in own.items():
                # Both tools hand a line end to the shell unquoted, so the next line would run.
                if "\n" in "".join(value):
                    lines.append(language.skip.format(variable))
                elif isinstance(value, Default):
                    lines.append(language.default.format(variable, language.word(value)))
                elif isinstance(value, str):
                    lines.append(language.set.format(variable, language.word(value)))
                else:
                    lines.append(language.prepend.format(variable, language.word(":".join(value))))
                    if variable in SYSTEM_ITEMS:
                        system = language.word(SYSTEM_ITEMS[variable].strip(":"))
                        lines.append(language.append.format(variable, system))
            lines += [*map(language.cache.format, caches[backend]), language.end]
        fields = {"description": language.word(description), "body": "\n".join(lines)}
        script = file_node(render("export", language.template, **fields))
        files[_VARIANT_SIGN.sub("_", name) + language.suffix] = script
    # Lmod can load the version as it is written, too.
    files[f"{name}.lua"] = files[f"{_VARIANT_SIGN.sub('_', name)}.lua"]
    return files
