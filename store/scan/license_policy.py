"""Decide whether a project's policy lets a licence pass."""

import fnmatch
import re
from collections.abc import Sequence
from typing import Any

from license_expression import ExpressionError, Licensing

from derivations.recipes.project import ScanPolicy

_LICENSING = Licensing()
_GNU = re.compile(r"((?:[al]?gpl|gfdl)-\d\.\d)(\+|-or-later|-only)?")


def is_allowed(text: str, policy: ScanPolicy) -> bool:
    """Return whether `text`, an SPDX expression or a licence's name, passes `policy`.

    With OR one side must pass, and with AND both.
    """

    def passes(*names: str) -> bool:
        allowed = not policy.allow_licenses or _matches(names, policy.allow_licenses)
        return allowed and not _matches(names, policy.deny_licenses)

    def holds(part: Any) -> bool:
        if isinstance(part, _LICENSING.OR | _LICENSING.AND):
            return (any if isinstance(part, _LICENSING.OR) else all)(map(holds, part.args))
        whole = str(part)
        # An exception can be allowed by its full text, although the licence alone is denied.
        is_named = whole.lower() in map(str.lower, policy.allow_licenses) and " WITH " in whole
        return is_named or passes(whole, whole.partition(" WITH ")[0])

    try:
        return holds(_LICENSING.parse(text))
    except ExpressionError:
        return passes(text)


def _matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    spelt = [spelling for name in names for spelling in _spellings(name.lower())]
    return any(fnmatch.fnmatchcase(name, p.lower()) for name in spelt for p in patterns)


def _spellings(name: str) -> tuple[str, ...]:
    """Return a licence's present and former SPDX ids, such as GPL-3.0-only and GPL-3.0."""
    if not (found := _GNU.fullmatch(name)):
        return (name,)
    stem, is_later = found[1], found[2] in ("+", "-or-later")
    return (stem, f"{stem}+", f"{stem}-or-later") if is_later else (stem, f"{stem}-only")
