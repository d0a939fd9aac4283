"""What every solver is given, and what it returns."""

from collections.abc import Mapping, Sequence

import msgspec

from derivations.plan.held_packages import Holding, Holdings
from derivations.recipes.lockfile import Pin, Used
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Import


class UnsolvableError(Exception):
    """No set of packages meets the request. `held` are the closure's packages that prevent it."""

    def __init__(self, message: str, held: Sequence[Holding] = (), hint: str = "") -> None:
        super().__init__(message)
        self.held = held
        self.hint = hint


class Problem(msgspec.Struct, frozen=True):
    """An import to solve.

    The packages of `held` are in its closure already, and cannot change. A solver keeps each pin of
    `preferred`, which is by name, wherever it can.
    """

    name: str
    request: Import
    platform: Platform
    held: Holdings = {}
    preferred: Mapping[str, Pin] = {}

    def held_here(self) -> dict[str, Holding]:
        """What is held under the names of the request's own registry."""
        registry = self.request.registry
        return {name: holding for (of, name), holding in self.held.items() if of == registry}


class Solution(msgspec.Struct, frozen=True):
    """The pins, and the held packages that they need. `notes` explain surprising pins, by name."""

    pins: Sequence[Pin]
    held: Sequence[Used] = ()
    notes: Mapping[str, str] = {}
