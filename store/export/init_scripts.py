"""Generate init.sh and init.csh, which users source to set up their shell for an export."""

import os
import shlex
from collections.abc import Sequence
from functools import cache

from store.base.shell_syntax import csh_word
from store.base.templates import render


def sh_init(name: str, marker: str, body: Sequence[str], functions: str = "") -> bytes:
    """Return an init.sh that finds the directory it was installed in, and then runs `body`.

    `name` is the script's path in that directory, and `marker` is a file by which it knows it.
    """
    return render(
        "export",
        "init.sh",
        functions=text_of("variables.sh", "objects") + functions,
        find=shlex.quote(_finder()),
        name=name,
        marker=marker,
        body="\n".join(body),
    )


def csh_init(name: str, marker: str, body: Sequence[str]) -> bytes:
    find = csh_word(_finder())
    return render("export", "init.csh", find=find, name=name, marker=marker, body="\n".join(body))


def text_of(template: str, package: str = "export") -> str:
    return os.fsdecode(render(package, template))


@cache
def _finder() -> str:
    return " ".join(line.strip() for line in text_of("find-own-directory.sh").splitlines())
