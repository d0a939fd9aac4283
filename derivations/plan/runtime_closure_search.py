"""Search the run-time dependencies of planned builds, without walking the graph for each."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import or_

from derivations.derivation import Step
from derivations.recipes.recipe import variable_name


class RunClosures:
    """An index of each planned build's run-time closure, as a bit set. Add dependencies first."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._closures: dict[Step, int] = {}
        self._by_variable: dict[str, int] = defaultdict(int)
        self._with_compilers = 0

    def add(self, step: Step) -> None:
        if step in self._closures:
            return
        bit = 1 << len(self._steps)
        self._steps.append(step)
        self._closures[step] = bit | self._closure(step.needs("run"))
        self._by_variable[variable_name(step.name)] |= bit
        if step.recipe.toolchain.compilers:
            self._with_compilers |= bit

    def with_variable(self, goals: Iterable[Step], variable: str) -> list[Step]:
        """Return the packages in the closure of `goals` whose name in upper case is `variable`.

        For example, `PY3_TORCH` finds py3-torch.
        """
        return self._members(self._closure(goals) & self._by_variable[variable])

    def with_compilers(self, goals: Iterable[Step]) -> list[Step]:
        """Return the packages that provide compilers, in the run-time closure of builds `goals`."""
        return self._members(self._closure(goals) & self._with_compilers)

    def _closure(self, goals: Iterable[Step]) -> int:
        return reduce(or_, (self._closures[step] for step in goals), 0)

    def _members(self, bits: int) -> list[Step]:
        members = []
        while bits:
            members.append(self._steps[highest := bits.bit_length() - 1])
            bits ^= 1 << highest
        return members
