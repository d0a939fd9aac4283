"""Generate init.sh and init.csh, which users source to set up their shell for an export."""

import os
import shlex
from collections.abc import Sequence
from functools import cache

from store.base.shell_syntax import csh_word
from store.base.templates import render, render_compact

_FINDER = "find-own-directory.sh"


def sh_init(name: str, marker: str, body: Sequence[str], functions: str = "") -> bytes:
    """Return an init.sh that finds the directory it was installed in, and then runs `body`.

    `name` is the script's path in that directory, and `marker` is a file by which it knows it.
    """
    return render(
        "export",
        "init.sh",
        functions=text_of("variables.sh", "objects") + functions,
        find=shlex.quote(one_line(_FINDER)),
        name=name,
        marker=marker,
        body="\n".join(body),
    )


def csh_init(name: str, marker: str, body: Sequence[str]) -> bytes:
    find = csh_word(one_line(_FINDER))
    return render("export", "init.csh", find=find, name=name, marker=marker, body="\n".join(body))


def text_of(template: str, package: str = "export") -> str:
    return os.fsdecode(render(package, template))


@cache
def one_line(template: str, **values: str) -> str:
    """Return an sh script as one line, so that csh can hold it in a variable."""
    return " ".join(os.fsdecode(render_compact("export", template, **values)).splitlines())
