"""Decide whether a project's policy lets a licence pass."""

import fnmatch
from collections.abc import Sequence
from typing import Any

from license_expression import ExpressionError, Licensing

from derivations.recipes.project import ScanPolicy

_LICENSING = Licensing()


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
    return any(fnmatch.fnmatchcase(n.lower(), p.lower()) for n in names for p in patterns)
