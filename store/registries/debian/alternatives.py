"""Make the links of Debian's alternatives system. See update-alternatives(1)."""

import os
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from store.base.untrusted_directories import make_directories
from store.registries.debian.unpack import in_prefix

_PLAIN_CALL = re.compile(r"^[^#\n]*?(update-alternatives\s[^\n;|&]*)", re.M)


class Alternative(NamedTuple):
    """One choice in a group of Debian's alternatives, such as mawk for awk.

    `links` maps each link to its target, both relative to the prefix. The first is the main link.
    """

    group: str
    priority: int
    links: dict[str, str]


def parse_call(words: Sequence[str]) -> Alternative | None:
    """Return the alternative that these arguments of update-alternatives install, or None.

    Raises ValueError if they are malformed.
    """
    if "--install" not in words:
        return None
    link, group, target, priority = words[(at := words.index("--install") + 1) : at + 4]
    links = {link: target}
    for at in (number + 1 for number, word in enumerate(words) if word == "--slave"):
        link, _, target = words[at : at + 3]
        links[link] = target
    return Alternative(group, int(priority), {in_prefix(k): in_prefix(v) for k, v in links.items()})


def written_calls(script: str) -> list[list[str]]:
    """Return the words of each update-alternatives call in `script`, without running it.

    Raises ValueError if a call uses shell expansion.
    """
    calls = _PLAIN_CALL.findall(script.replace("\\\n", " "))
    if any("--install" in call and re.search(r"[$`]", call) for call in calls):
        raise ValueError("it takes a shell to work them out")
    return [shlex.split(call, comments=True) for call in calls]


def link_alternatives(
    out: str, offered: Iterable[Alternative], is_taken: Callable[[str], bool]
) -> list[Alternative]:
    """Create in `out` the links of each group's alternative with the highest priority.

    Returns the alternatives that were skipped because `is_taken` is true of their main link.
    """
    best: dict[str, Alternative] = {}
    for choice in offered:
        if choice.group not in best or choice.priority > best[choice.group].priority:
            best[choice.group] = choice
    passed_over = []
    for choice in best.values():
        if is_taken(next(iter(choice.links))):
            passed_over.append(choice)
            continue
        for link, target in choice.links.items():
            exists = link and target and os.path.lexists(f"{out}/{target}")
            if exists and not is_taken(link) and not os.path.lexists(f"{out}/{link}"):
                make_directories(out, directory := posixpath.dirname(link))
                os.symlink(posixpath.relpath(f"/{target}", f"/{directory}"), f"{out}/{link}")
    return passed_over
