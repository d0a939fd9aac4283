"""Build an existing store path again in a separate, empty store, to audit or repair it."""

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence

import msgspec

from derivations.derivation import Derivation, Step
from derivations.errors import InputError
from derivations.plan.plan_builds import replacer_for, steps_of
from derivations.plan.resolve_recipe_graph import Graph
from derivations.recipes.project_pin_tables import GROUP
from store.base import disk
from store.build.build_missing_paths import make_all
from store.build.options import BuildOptions
from store.context import Context
from store.objects.local_store import Store
from store.objects.manifest import GENERATED
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import name_of, platform_of, version_of
from store.realise.realise import realise_targets
from store.views.hard_link_trees_for_sandboxes import SandboxTrees

# gc treats what lies below `kept` as it does a failed build's directory.
_AUDITS = f"{GENERATED}/kept/audits"
_UNFINISHED = f"{GENERATED}/unfinished"


class _RebuildStore(Store):
    """A store that holds only `paths`. It reads the others where they lie, and shares no more."""

    def __init__(
        self, root: str, paths: Collection[str], main: Store, rebuilt: Mapping[str, StorePath]
    ) -> None:
        super().__init__(root)
        self.linked_root = main.root
        self._paths, self._main, self._rebuilt = paths, main, rebuilt

    def peek(self, path: str) -> StorePath | None:
        if (own := super().peek(path)) or path in self._paths:
            return own
        return self._main.peek(path) or self._rebuilt.get(path)


def rebuild(
    context: Context,
    step: Step,
    root: str,
    rebuilt: Mapping[str, StorePath] = {},
    vary: Collection[str] = (),
    jobs: int = 0,
    trees: SandboxTrees | None = None,
) -> StorePath:
    """Build the package `step` again in a new store at `root`, which shares no cache with ours.

    Dependencies come from our store, else from `rebuilt`, else they are realised in our store.
    `vary` names what this build sees changed, such as the date, and `jobs` overrides the setting.
    Its sandboxes mount `trees`, or by default new ones.
    A relinked package is first built against what it was built against.
    """
    steps = list(dict.fromkeys([step.real_build, step]))
    needs = [need for one in steps for need in one.needs() if need not in steps]
    absent = [n for n in needs if not context.store.acquire(n.path) and n.path not in rebuilt]
    realise_targets(context, absent)
    made = {need: context.store.acquire(need.path) or rebuilt[need.path] for need in needs}
    settings = msgspec.structs.replace(context.settings, root=root, references=(), keep_going=False)
    settings = msgspec.structs.replace(settings, jobs=jobs or settings.jobs)
    with Context(settings, context.reporter) as apart:
        apart.store = _RebuildStore(root, {one.path for one in steps}, context.store, rebuilt)
        apart.compile_caches_in = apart.store.state
        apart.cancelled = context.cancelled
        make_all(apart, steps, made, BuildOptions(is_rebuild=True, vary=vary), trees)
    return made[step]


class RebuildStores:
    """The temporary stores in which an audit rebuilds packages: an empty one for each package.

    The trees that sandboxes mount lie in one more, so that the toolchain is laid out once an audit.
    """

    def __init__(self, context: Context, vary: Collection[str] = ()) -> None:
        self._context = context
        self._vary = vary
        self._made: dict[str, StorePath] = {}
        self._kept: set[str] = set()
        self._trees: SandboxTrees | None = None

    def directory(self, step: Step) -> str:
        # Short, since the path below it must fit into the sites of binary files.
        return f"{self._context.store.root}/{_AUDITS}/{step.id[:12]}"

    @contextlib.contextmanager
    def open(self, steps: Sequence[Step]) -> Iterator[None]:
        """Lock the temporary stores of the builds `steps`, and remove them afterwards unless kept.

        If the block is interrupted, the next audit of these steps continues where it stopped.
        """
        context = self._context
        waiting = context.waiting("audit", "another audit of the same path")
        directories = sorted(map(self.directory, steps))
        with contextlib.ExitStack() as locks:
            for directory in directories:
                name = directory.removeprefix(f"{context.store.root}/")
                context.store.hold(name)
                locks.enter_context(context.store.making(f"audit-{name[-12:]}", waiting))
                if not os.path.exists(f"{directory}/{_UNFINISHED}"):
                    disk.remove_tree(directory)
                    os.makedirs(f"{directory}/{GENERATED}")
                    disk.write_atomically(f"{directory}/{_UNFINISHED}", b"")
            with context.store.scratch() as scratch, contextlib.closing(Store(scratch)) as shared:
                # They go with `scratch`, so they are never closed, which would cache them.
                self._trees = SandboxTrees(shared)
                yield
            for directory in directories:
                os.unlink(f"{directory}/{_UNFINISHED}")
                if directory in self._kept:
                    disk.remove_tree(f"{directory}/{GENERATED}/compile")
                else:
                    disk.remove_tree(directory)

    def rebuild(self, step: Step, first_jobs: int = 0) -> StorePath:
        """Build `step` again in its temporary store. The original build used `first_jobs` jobs."""
        root, jobs = self.directory(step), self._context.settings.jobs
        if "jobs" in self._vary and jobs == first_jobs:
            jobs = max(1, jobs - 1)
        path = rebuild(self._context, step, root, self._made, self._vary, jobs, self._trees)
        self._made[step.path] = path
        return path

    def keep(self, step: Step) -> str:
        self._kept.add(directory := self.directory(step))
        return directory


def step_of(
    context: Context, path: str, overrides: Sequence[str], derivation: Derivation | None
) -> Step | None:
    """Return the planned build that makes the store path `path`, or None if no recipe does."""
    platform, name = platform_of(path), name_of(path)
    wanted = f"{name}@{version_of(path)}"
    project = context.catalogue.project
    # The recipe that is asked for may lack the version that `[replace]` has given its path.
    if name in project.replace or (
        derivation and derivation.replaces and derivation.group == GROUP
    ):
        wanted = name

    def planned(options: Sequence[str]) -> Step:
        # An import that took a stand-in has it among its dependencies.
        needs = derivation.dependencies if derivation and derivation.packages else ()
        stand_ins = [needed.name for needed in needs if needed.kind == "run"]
        graph = Graph(context.catalogue, [wanted], platform, options)
        (step,) = steps_of(graph, [wanted], stand_ins)
        if step.path == path or not project.replace:
            return step
        return replacer_for(graph, stand_ins).apply([step])[0]

    with contextlib.suppress(InputError):
        step = planned(overrides)
        if step.path != path and derivation:
            own = [
                f"{name}.{key}={','.join(value.split()) if isinstance(default, tuple) else value}"
                for key, default in step.recipe.options.items()
                if (value := derivation.options.get(key)) is not None
            ]
            step = planned([*overrides, *own])
        if step.path == path and not step.is_stored:
            return step
    return None
