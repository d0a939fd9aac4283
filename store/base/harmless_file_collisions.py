"""List the file names that many packages write, and that none of them needs, such as info/dir."""

import re

_MAY_CLASH = re.compile(
    r"""
    # Indexes, which an installer adds to.
    (share/)?info/dir | .*/perllocal\.pod | lib/charset\.alias | share/locale/locale\.alias
    | share/applications/mimeinfo\.cache | share/icons/[^/]+/icon-theme\.cache
    | .*/(site|dist)-packages/(
        easy-install\.pth
        # What a wheel holds by mistake, beside its own package.
        | (AUTHORS|CHANGELOG|CHANGES|COPYING|LICEN[CS]E|NOTICE|README)(\.(md|rst|txt))?
        | (docs?|examples|tests?)/.+
    )
    """,
    re.VERBOSE,
)


def may_clash(name: str) -> bool:
    """Return whether two packages with different files at `name` may still share a prefix."""
    return bool(_MAY_CLASH.fullmatch(name))
