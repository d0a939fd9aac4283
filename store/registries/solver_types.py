"""The input and the result of the solvers that choose conda, Debian or PyPI package versions."""

from collections.abc import Mapping, Sequence

import msgspec

from derivations.plan.already_installed_packages import Holding, Holdings
from derivations.recipes.lockfile import Pin, Used
from derivations.recipes.pin_requests_for_platform import NO_CHOICES, PinChoices
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Import

# The `[import]` tables of a stack, each with the pins that it gives.
Imported = Sequence[tuple[Import, Sequence[Pin]]]


class UnsolvableError(Exception):
    """No set of package versions meets a recipe's request.

    `held` are the packages, already installed by the recipe's dependencies, that are in the way.
    """

    def __init__(self, message: str, held: Sequence[Holding] = (), hint: str = "") -> None:
        super().__init__(message)
        self.held = held
        self.hint = hint


class Problem(msgspec.Struct, frozen=True):
    """A solver's input: the registry packages that the recipe `name` requests.

    `held` are the packages that the recipe's dependencies already install, and that cannot change.
    `preferred` are earlier locked packages by name, which a solver keeps wherever it can.
    With `refresh` it checks them against the indexes, even if it has seen them there before.
    `unfit` names files that must not be chosen.
    """

    name: str
    request: Import
    platform: Platform
    held: Holdings = {}
    preferred: Mapping[str, Pin] = {}
    refresh: bool = False
    choices: PinChoices = NO_CHOICES
    unfit: frozenset[str] = frozenset()

    def held_here(self) -> dict[str, Holding]:
        """Return by name the packages of this registry that the dependencies already install."""
        registry = self.request.registry
        return {name: holding for (of, name), holding in self.held.items() if of == registry}


class Solution(msgspec.Struct, frozen=True):
    """A solver's result: the packages to lock (`pins`), and those reused from dependencies.

    `notes` explain surprising choices to the user, by package name. `needed_by` has, for each
    package, the others that require it. Only PyPI's solver tells that.
    """

    pins: Sequence[Pin]
    held: Sequence[Used] = ()
    notes: Mapping[str, str] = {}
    needed_by: Mapping[str, set[str]] = {}
    warnings: Sequence[str] = ()
    # The packages that only the requirements of a project's groups need.
    local: tuple[str, ...] = ()
    # As in `Lock`. No solver sets it: the wheels are compared afterwards.
    compared_with: dict[str, tuple[str, ...]] = {}
