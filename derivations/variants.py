"""Variants: the same package made for several backends."""

import re
from collections.abc import Mapping, Sequence

from derivations.derivation import Step, closure
from derivations.documents import locate
from derivations.errors import InputError
from derivations.recipe import Backend, OptionValue, Recipe

_TARGETS = {
    "cpu": ("(?!)", "a CPU variant has no targets"),
    "cuda": (r"(sm|compute)_[1-9][0-9]{1,2}[af]?", "write sm_90, or compute_90 for PTX"),
    "rocm": (r"gfx[0-9]{1,2}[0-9a-f]{2}(:[a-z]+[+-])*", "write it as gfx942 or gfx1100"),
}


def backend_of(
    recipe: Recipe, options: Mapping[str, OptionValue], paths: Sequence[str]
) -> Backend | None:
    """The recipe's [backend] table, with what it leaves out filled in."""
    if (backend := recipe.backend) is None:
        return None
    option = options.get("targets") if backend.name != "cpu" else None
    targets = backend.targets or (option if isinstance(option, tuple) else ())
    pattern, hint = _TARGETS[backend.name]
    for target in targets:
        if not re.fullmatch(pattern, target):
            problem = f"{target!r} is not a target of the backend {backend.name}"
            raise InputError("bad-value", f"{locate(paths, 'targets')}: {problem}", hint)
    of = backend.variant_of or recipe.name.removesuffix(f"-{backend.name}")
    return Backend(backend.name, of, targets)


def check_variants(roots: Sequence[Step]) -> None:
    """A variant is made against the same backend's variant of each package that has some."""
    for step in closure(roots):
        if own := step.derivation.backend:
            seen = closure(step.needs("run", "build"), "run")
            others = {d: backend for d in seen if (backend := d.derivation.backend)}
            suited = {own.variant_of} | {
                b.variant_of for b in others.values() if b.name == own.name
            }
            for other, backend in others.items():
                if backend.variant_of not in suited:
                    wanted = backend.variant_of + f"-{own.name}" * (own.name != "cpu")
                    raise InputError(
                        "backend-mix",
                        f"{step.recipe_path}: {step.name} is for {own.name}, but would be built "
                        f"against {other.name}, which is for {backend.name}",
                        f"require the {own.name} variant of {backend.variant_of}, such as {wanted}",
                    )
