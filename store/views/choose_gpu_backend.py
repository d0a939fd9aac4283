"""Split packages into a prefix for each backend (CPU, CUDA, ROCm), and choose one for this host."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import get_args

from derivations.errors import InputError
from derivations.gpu_backends import gpu_backend
from derivations.graph_walk import nearest_first
from derivations.plan.version_conflict_checks import mixes, path_member
from derivations.recipes.recipe import Backend, BackendName
from store.base.disk import read_head
from store.base.templates import render
from store.objects.store_path import StorePath, resting_on
from store.repeat_run.record import ask_host

# GPUs are tried in this order.
BACKENDS: tuple[str, ...] = get_args(BackendName)
Closures = dict[str, list[StorePath]]


def split_by_backend(goals: Sequence[StorePath], closure: Sequence[StorePath]) -> Closures:
    """Return the packages of `closure` for each backend's prefix: CPU, CUDA or ROCm.

    `goals` are those that were asked for. There is always a prefix for the CPU, and one for each
    other backend that has a variant in `closure`. Raises InputError if the paths cannot share a
    prefix.
    """
    _require_no_mix(closure)
    names = {path.name for path in closure}
    groups: dict[str, dict[str, str]] = {}
    for path in closure:
        if backend := path.manifest.derivation.backend:
            group = groups.setdefault(backend.variant_of, {})
            if (other := group.setdefault(backend.name, path.name)) != path.name:
                raise InputError(
                    "collision",
                    f"{other} and {path.name} are both the {backend.name} variant of "
                    f"{backend.variant_of}",
                    "use the two apart, or change variant-of in one recipe",
                )
    declared = {name for group in groups.values() for name in group.values()}
    for name in groups.keys() & (names - declared):
        groups[name].setdefault("cpu", name)
    present = [b for b in BACKENDS if b == "cpu" or any(b in group for group in groups.values())]
    return {backend: _part(backend, list(groups.values()), goals, closure) for backend in present}


def omissions(goals: Sequence[StorePath], closures: Closures) -> list[str]:
    """Return a warning for each requested package that a GPU's prefix lacks, or has CPU-only.

    `goals` are the requested packages, and `closures` has the packages for CPU, CUDA and ROCm.
    """

    def variant_of(path: StorePath) -> str:
        backend = path.manifest.derivation.backend
        return backend.variant_of if backend else path.name

    warnings = [
        f"the backend {backend} goes without {goal.name}, which was built against another variant"
        for backend, part in closures.items()
        for goal in goals
        if variant_of(goal) not in map(variant_of, part)
    ]
    for backend, part in closures.items():
        variants = list(filter(None, (path.manifest.derivation.backend for path in part)))
        served = {variant.variant_of for variant in variants if variant.name == backend}
        warnings += [
            f"the backend {backend} runs {variant.variant_of} on the CPU, as it has no such variant"
            for variant in variants
            if backend != "cpu" and variant.name == "cpu" and variant.variant_of not in served
        ]
    return warnings


def _require_no_mix(closure: Sequence[StorePath]) -> None:
    named = {path.name: path.path for path in closure}
    for mix in mixes(path_member(path.path) for path in closure):
        if mix.kind == "variable":
            # A stored package that needs both has to run, as the user cannot take them apart.
            first, second = (resting_on(closure, [named[m.name]]) for m in (mix.first, mix.second))
            if first & second:
                continue
        raise mix.error("one environment", "use them in separate commands")


def choose_script(closures: Closures) -> bytes:
    """Return sh code that defines `store_choose`, which picks CPU, CUDA or ROCm for the host.

    It is sh so that an export can run it without Python. `store run` uses the same code.
    """

    def variants(name: str) -> list[Backend]:
        backends = (path.manifest.derivation.backend for path in closures.get(name, ()))
        return [backend for backend in backends if backend and backend.name == name]

    def targets(name: str) -> str:
        lists = {
            ",".join(gpu_backend(name).gpus_of(b.targets)) for b in variants(name) if b.targets
        }
        return shlex.quote(" ".join(sorted(lists)))

    return render(
        "views",
        "choose-backend.sh",
        library=os.fsdecode(render("views", "find-host-library.sh")),
        backends=shlex.quote(" ".join(name for name in closures if name != "cpu")),
        has_variants="1" if has_variants(*closures.values()) else "",
        cuda_targets=targets("cuda"),
        rocm_targets=targets("rocm"),
        cuda_driver=str(max((backend.driver for backend in variants("cuda")), default=0)),
    )


def choose(closures: Closures, variables: Mapping[str, str]) -> str:
    """Return "cpu", "cuda" or "rocm": which of `closures` suits this host and its `variables`."""
    if (asked := variables.get("STORE_BACKEND") or "auto") not in (*BACKENDS, "auto"):
        raise InputError(
            "bad-value", f"STORE_BACKEND cannot be {asked}", "give cpu, cuda, rocm or auto"
        )
    if len(closures) == 1 and (asked in ("auto", "cpu") or not has_variants(*closures.values())):
        return "cpu"
    script = choose_script(closures) + b'store_choose; echo "$store_backend"'
    return os.fsdecode(ask_host(script, variables)).strip()


def has_variants(*closures: Sequence[StorePath]) -> bool:
    return any(path.manifest.derivation.backend for closure in closures for path in closure)


def _part(
    backend: str,
    groups: Sequence[Mapping[str, str]],
    goals: Sequence[StorePath],
    closure: Sequence[StorePath],
) -> list[StorePath]:
    """Return the members of `closure` for `backend`. A group has one package's variants.

    A variant is left out only if another takes its place. So a ROCm torch that is the only torch is
    in the CPU's prefix too.
    """
    requires = {path.name: {used.name for used in path.manifest.requires} for path in closure}
    holds: dict[str, set[str]] = {}
    if groups:
        for name, needed in requires.items():
            holds[name] = {name}.union(*(holds[other] for other in needed))
    left_out: set[str] = set()
    chosen_for: dict[str, str] = {}
    for group in groups:
        chosen = next(group[name] for name in (backend, *BACKENDS) if name in group)
        chosen_for |= dict.fromkeys(group.values(), chosen)
        rivals = set(group.values()) - holds[chosen]
        left_out |= {name for name, held in holds.items() if held & rivals and chosen not in held}
    replaced = {name for name, chosen in chosen_for.items() if chosen not in left_out}
    for path in closure:
        if path.name not in left_out or path.name in chosen_for:
            continue
        # Scripts and Python modules can use any variant; machine code was linked against one.
        if holds[path.name] & left_out <= {path.name, *replaced} and not _is_compiled(path):
            left_out.remove(path.name)
    wanted = {*(goal.name for goal in goals), *chosen_for.values()} - left_out
    taken = set(nearest_first(wanted, lambda name: requires.get(name, set()) - left_out))
    return [path for path in closure if path.name in taken]


def _is_compiled(path: StorePath) -> bool:
    files = (n for n, e in path.tree.items() if e.kind == "exec" or (e.is_file and ".so" in n))
    return any(read_head(f"{path.location}/{name}", 4) == b"\x7fELF" for name in files)
