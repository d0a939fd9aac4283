"""Say how a new solution differs from the earlier lock file."""

from derivations.lockfile import Lock, Pin
from store.lock.problem import Problem, Solution


def changes(earlier: Lock | None, solution: Solution, problem: Problem) -> list[str]:
    """A line for each pin that is added, moved or removed, and each held package newly used."""
    registry, held = problem.request.registry, problem.held_here()
    old = {pin.name: pin for pin in earlier.packages} if earlier else {}
    was_used = set(earlier.held) if earlier else set()
    lines = {name: f"removed {name} {pin.version}" for name, pin in old.items()}
    for pin in solution.pins:
        before = old.get(pin.name)
        if (before and before.sha256.lower() == pin.sha256.lower()) or (
            not before and pin.name in held
        ):
            lines.pop(pin.name, None)
            continue
        note = solution.notes.get(pin.name)
        if pin.name in held:
            note = f"as {held[pin.name].recipe.name} holds it"
        lines[pin.name] = _change(before, pin) + (f" ({note})" if note else "")
    for used in solution.held:
        if used not in was_used:
            holding = problem.held[used.through or (registry, used.name)]
            lines[used.name] = f"uses {used.name} {used.version} of {holding.recipe.name}"
    return [lines[name] for name in sorted(lines)]


def _change(before: Pin | None, pin: Pin) -> str:
    if before is None:
        return f"added {pin.name} {pin.version}"
    if before.version != pin.version:
        return f"moved {pin.name} {before.version} -> {pin.version}"
    return f"moved {before.file.rpartition('/')[2]} -> {pin.file.rpartition('/')[2]}"
