"""Turn what conda's activation scripts do to the environment into a package's variables.

The scripts run twice: as they are, and with `OLD` in each variable that they changed. That shows
which variables they extend.
"""

import re
from collections.abc import Mapping

from derivations.recipes.recipe import Environment

OLD = "/store-old-value"
# bash's own, and those in which scripts keep old values for `conda deactivate`.
_IGNORED = re.compile(r"_|PWD|OLDPWD|SHLVL|_+CONDA.*|.*(CONDA.*BACKUP|BACKUP.*CONDA).*", re.I)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Places of the sandbox, which mean nothing where the package is used.
_SANDBOX = re.compile(r"(?<![\w.])/(build|store)\b")


def changed(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    names = (name for name in after if _NAME.fullmatch(name) and not _IGNORED.fullmatch(name))
    return sorted(name for name in names if after[name] != before.get(name))


def as_variables(
    before: Mapping[str, str], plain: Mapping[str, str], over_old: Mapping[str, str]
) -> tuple[Environment, list[str]]:
    """Return the variables that conda's activation scripts set, and the names of unusable ones.

    `before` is the environment before the scripts, `plain` that after a normal run, and `over_old`
    that after the run with `OLD`. A variable is unusable if it names a directory of the sandbox.
    """
    variables: Environment = {}
    personal = []
    for name in changed(before, plain):
        value: str | tuple[str, ...] = plain[name]
        items = over_old.get(name, "").split(":")
        if name == "PATH" or (OLD in items and len(items) > 1):
            known = ("", OLD, *before.get(name, "").split(":"))
            value = tuple(item for item in items if item not in known)
        if _SANDBOX.search(value if isinstance(value, str) else ":".join(value)):
            personal.append(name)
        elif value != ():
            variables[name] = value
    return variables, personal
