"""Make paths exist: from a cache where one has them, else by building."""

from collections.abc import Sequence

from derivations.derivation import Step, closure
from store.context import Context
from store.objects.path import StorePath
from store.realise.resolve import Request, Target, resolve


def realise(context: Context, request: Request) -> list[StorePath]:
    """Make the paths exist: from the configured caches where they have them, else by building."""
    return realise_targets(context, resolve(context, request))


def realise_targets(context: Context, targets: Sequence[Target]) -> list[StorePath]:
    missing, made = steps_to_build(context, [t for t in targets if isinstance(t, Step)])
    if missing:
        from store.build.schedule import make_all

        make_all(context, missing, made)
    return [made[target] if isinstance(target, Step) else target for target in targets]


def missing_steps(
    context: Context, roots: Sequence[Step]
) -> tuple[list[Step], dict[Step, StorePath]]:
    """What must be made for `roots`, dependencies first, and the paths at which that stops."""
    made: dict[Step, StorePath] = {}
    missing: set[Step] = set()
    pending = list(roots)
    while pending:
        if (step := pending.pop()) not in made and step not in missing:
            if path := context.store.find(step.path):
                made[step] = path
            else:
                missing.add(step)
                pending += step.needs()
    return [step for step in closure(roots) if step in missing], made


def steps_to_build(
    context: Context, roots: Sequence[Step]
) -> tuple[list[Step], dict[Step, StorePath]]:
    """Like `missing_steps`, after pulling all that the configured caches can give."""
    missing, made = missing_steps(context, roots)
    if not missing or not context.settings.pull_from:
        return missing, made
    from store.cache.substitute import substitute

    substitute(context, roots)
    return missing_steps(context, roots)
