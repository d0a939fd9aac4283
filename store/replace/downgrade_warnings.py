"""Warn of each line of `[replace]` that takes a package back to an older version."""

import contextlib
from collections.abc import Sequence

from derivations.derivation import Step
from store.context import Context
from store.registries.version_order import order_of


def warn_of_downgrades(context: Context, goals: Sequence[Step]) -> None:
    """Such a line may be meant. More often it was forgotten when the package itself moved on."""
    replaced = {one for goal in goals for one in goal.derivation.replaces}
    for one in sorted(replaced, key=str):
        order = order_of(one.registry, one.name)
        with contextlib.suppress(ValueError):
            if order(one.new) < order(one.old):
                context.reporter.warn(
                    f"[replace] takes {one.key} back from {one.old} to the older {one.new}; "
                    f"to run with {one.old}, remove its line from {context.catalogue.project.path}"
                )
