"""Describe how a store path's files were made, such as built from source or unpacked from conda.

Code that sets up builds, post-processes their output or merges packages reads these traits, and
never asks which registry a package came from.
"""

import msgspec

from derivations.derivation import Derivation
from derivations.recipes.registries import rules_of


class Traits(msgspec.Struct, frozen=True):
    """How a store path's files were made. The defaults describe a package built from source."""

    # Its files come from a registry's packages, which were made for one merged prefix such as /usr.
    imported: bool = False
    # Its programs have no RUNPATH. They start only through the closure's own loader, which finds
    # their libraries.
    needs_closure_loader: bool = False
    # Its files look for the files of its dependencies in its own prefix, so sealing links them in.
    links_closure_in: bool = False


def traits_of(derivation: Derivation) -> Traits:
    """Return the traits of a derivation, whether it is planned or read from a stored manifest."""
    if not derivation.packages:
        return Traits()
    return Traits(
        imported=True,
        needs_closure_loader=bool(derivation.platform.loader),
        links_closure_in=rules_of(derivation.packages[0].registry).links_closure_in,
    )
