"""init.sh and init.csh: scripts that a shell reads, and that find the directory they belong to."""

import os
import shlex
from collections.abc import Sequence

from store.base.shell_syntax import csh_word
from store.base.templates import render


def sh_init(name: str, marker: str, body: Sequence[str], functions: str = "") -> bytes:
    """Return an init script that finds its own tree, and then runs `body`.

    `name` is the script's path in that tree, and `marker` is a file by which it knows the tree.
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


def _finder() -> str:
    return " ".join(line.strip() for line in text_of("find.sh").splitlines())
