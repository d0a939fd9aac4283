"""Write environment variables as sh, csh or Lua. `TOP` in a value means the script's own tree."""

import os
import re
import shlex
from collections.abc import Callable

from derivations.recipes.recipe import Environment

# The placeholder for the tree's top directory. No recipe's text and no path can hold a NUL.
TOP = "\0"
# Put before a variable's name, this names the variable that notes which default it was given.
DEFAULT_NOTE = "STORE_DEFAULT_"
# Programs search their own directories only while one of these lists is unset. So it starts from
# this text, which keeps them in it. For man and info, an empty item stands for those directories.
SYSTEM_ITEMS = {
    "INFOPATH": ":",
    "MANPATH": ":",
    "XDG_CONFIG_DIRS": "/etc/xdg",
    "XDG_DATA_DIRS": "/usr/local/share:/usr/share",
}


class Default(str):
    """A variable's value that gives way to the user's own. A plain text replaces the user's."""


class Fallback(tuple[str, ...]):
    """Directories that a launcher puts behind the user's own. A plain list goes in front."""


def sh_word(text: str, top: str = '"$store_top"') -> str:
    return _joined(text, top, shlex.quote, "")


def csh_word(text: str) -> str:
    def quote(part: str) -> str:
        return "'" + part.replace("'", "'\\''").replace("!", "\\!").replace("\n", "\\\n") + "'"

    return _joined(text, "${store_top:q}", quote, "")


def lua_word(text: str) -> str:
    def quote(part: str) -> str:
        escaped = re.sub(rb'[^ -~]|["\\]', lambda c: b"\\%03d" % ord(c[0]), os.fsencode(part))
        return f'"{escaped.decode()}"'

    return _joined(text, "top", quote, " .. ")


def sh_lines(variables: Environment) -> list[str]:
    """Return sh lines that set `variables`. They call the functions of variables.sh."""
    lines = []
    for name, value in variables.items():
        if isinstance(value, Default):
            lines.append(f"store_default {name} {sh_word(value)}")
        elif isinstance(value, str):
            lines.append(f"export {name}={sh_word(value)}")
        else:
            if name in SYSTEM_ITEMS:
                lines.append(f': "${{{name}:={SYSTEM_ITEMS[name]}}}"')
            lines.append(f"store_prepend {name} {sh_word(':'.join(value))}")
    return lines


def csh_lines(variables: Environment) -> list[str]:
    lines = []
    for name, value in variables.items():
        if isinstance(value, Default):
            note = DEFAULT_NOTE + name
            lines += [
                f"if ($?{name} && $?{note}) then",
                f"if (x${{{name}:q}} == x${{{note}:q}}) unsetenv {name}",
                "endif",
                f"if (! $?{name}) then",
                f"setenv {name} {csh_word(value)}",
                f"setenv {note} {csh_word(value)}",
                "endif",
            ]
        elif isinstance(value, str):
            lines.append(f"setenv {name} {csh_word(value)}")
        else:
            word = csh_word(":".join(value))
            lines += [
                f"if (! $?{name}) setenv {name} '{SYSTEM_ITEMS.get(name, '')}'",
                f"if (${{%{name}}}) setenv {name} :${{{name}:q}}",
                f"setenv {name} {word}${{{name}:q}}",
            ]
    return lines


def _joined(text: str, top: str, quote: Callable[[str], str], glue: str) -> str:
    words = [word for part in text.split(TOP) for word in (top, part and quote(part))][1:]
    return glue.join(filter(None, words)) or quote("")
