"""Say how newly chosen package versions differ from those in the earlier lock file."""

from collections.abc import Collection, Iterator

from derivations.recipes.lockfile import Lock, Pin
from derivations.recipes.python_names_and_markers import project_name
from store.registries.solver_types import Problem, Solution


def changes(earlier: Lock | None, solution: Solution, problem: Problem) -> list[str]:
    """Return a line for each package that the new lock file adds, changes or removes.

    A package newly taken from one of the recipe's dependencies gets a line too. An unchanged one is
    shown only if it has been yanked, or was free to change and has a note from the solver.
    """
    registry, held = problem.request.registry, problem.held_here()
    old = {pin.name: pin for pin in earlier.packages} if earlier else {}
    was_used = set(earlier.held) if earlier else set()
    lines = {name: f"removed {name} {pin.version}" for name, pin in old.items()}
    for pin in solution.pins:
        before, note = old.get(pin.name), solution.notes.get(pin.name, "")
        is_same = before and before.sha256.lower() == pin.sha256.lower()
        lines.pop(pin.name, None)
        if pin.name in held:
            if before and not is_same:
                lines[pin.name] = (
                    f"{_change(before, pin)} (as {held[pin.name].recipe.name} holds it)"
                )
        elif not is_same:
            lines[pin.name] = _change(before, pin) + (f" ({note})" if note else "")
        elif note and (pin.name not in problem.preferred or "yanked" in note):
            lines[pin.name] = f"kept {pin.name} {pin.version} ({note})"
    for used in solution.held:
        if used not in was_used:
            holding = problem.held[used.through or (registry, used.name)]
            lines[used.name] = f"uses {used.name} {used.version} of {holding.recipe.name}"
    return [lines[name] for name in sorted(lines)]


def unmoved(earlier: Lock | None, solution: Solution, update: Collection[str]) -> Iterator[str]:
    """Yield a line for each package that the user asked to `update`, and that is as it was."""
    old = {pin.sha256.lower() for pin in earlier.packages} if earlier else set()
    for pin in solution.pins:
        is_asked = project_name(pin.name) in update and not solution.notes.get(pin.name)
        if is_asked and pin.sha256.lower() in old:
            users = ", ".join(sorted(solution.needed_by.get(pin.name, ())))
            bounds = f"your bounds and those of {users}" if users else "your bounds"
            yield f"{pin.name} stays at {pin.version}, the newest within {bounds}"


def _change(before: Pin | None, pin: Pin) -> str:
    if before is None:
        return f"added {pin.name} {pin.version}"
    if before.version != pin.version:
        return f"moved {pin.name} {before.version} -> {pin.version}"
    return f"moved {before.file.rpartition('/')[2]} -> {pin.file.rpartition('/')[2]}"
