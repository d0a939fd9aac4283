"""From names to a graph of steps: choose the platform and versions, then derive each recipe."""

from collections.abc import Iterator, Sequence

from derivations.alignment import check_alignment
from derivations.catalogue import Catalogue, RecipeFile
from derivations.derivation import EdgeKind, Step, closure
from derivations.derive import derive
from derivations.errors import InputError
from derivations.gpus import MODEL, check_targets
from derivations.options import parse_overrides
from derivations.platforms import DEFAULT_PLATFORM
from derivations.recipe import Recipe
from derivations.variants import check_variants

_Key = tuple[str, str]


def plan(
    catalogue: Catalogue, names: Sequence[str], platform: str = "", overrides: Sequence[str] = ()
) -> list[Step]:
    """One step for each `NAME` or `NAME@VERSION`. `overrides` are `PKG.OPTION=VALUE` texts."""
    planner = Planner(catalogue, names, platform, overrides)
    roots = [planner.step(name) for name in names]
    check_alignment(roots)
    check_variants(roots)
    check_targets(roots)
    for unused in sorted(planner.overrides.keys() - {step.name for step in closure(roots)}):
        catalogue.recipe(unused)
        raise InputError(
            "unused-option",
            f"--set names {unused}, which {' '.join(names)} does not depend on",
            "remove that --set",
        )
    versions = {_key(step.recipe) for step in closure(roots)} if overrides else set()
    for name, own in planner.overrides.items():
        if "version" in own and (name, own["version"]) not in versions:
            raise InputError(
                "unused-option",
                f"--set {name}.version={own['version']} has no effect, "
                f"as {name} is only asked for as {name}@VERSION",
                f"remove that --set, or the @VERSION; `store why NAME {name}` shows who asks",
            )
    return roots


class Planner:
    """Derives each recipe once, for the platform that `names` call for."""

    def __init__(
        self,
        catalogue: Catalogue,
        names: Sequence[str],
        platform: str = "",
        overrides: Sequence[str] = (),
    ) -> None:
        self.catalogue = catalogue
        self.overrides = parse_overrides(overrides)
        self._because = "--platform asks for"
        self.platform = catalogue.platform(platform or self._called_for(names))
        self._steps: dict[_Key, Step] = {}

    def choose(self, text: str, user: RecipeFile | None = None) -> tuple[RecipeFile, Recipe]:
        """The version that `NAME` or `NAME@VERSION` means on this platform."""
        file, named = self._named(text, user)
        recipe = named or file.choose(self.platform.name)
        if recipe is None or recipe.platform not in ("", self.platform.name):
            offered = ", ".join(f"{r.version} on {r.platform}" for r in file.versions.values())
            raise InputError(
                "platform-mix",
                f"{text} does not exist for {self.platform.name}, which {self._because}",
                f"{file.path} has {offered}",
            )
        return file, recipe

    def step(self, text: str, user: RecipeFile | None = None) -> Step:
        # A stack of our own, since chains can be deeper than Python's.
        first = self.choose(text, user)
        stack = [(first, self.edges(*first))]
        open_keys = {_key(first[1]): None}
        while stack and _key(first[1]) not in self._steps:
            (file, recipe), edges = stack[-1]
            for _, edge in edges:
                if _key(edge[1]) in open_keys:
                    raise _cycle(list(open_keys), _key(edge[1]), file)
                if _key(edge[1]) not in self._steps:
                    open_keys[_key(edge[1])] = None
                    stack.append((edge, self.edges(*edge)))
                    break
            else:
                needed = [(k, self._steps[_key(r)]) for k, (_, r) in self.edges(file, recipe)]
                own = self.overrides.get(recipe.name, {})
                self._steps[_key(recipe)] = derive(file, recipe, self.platform, needed, own)
                open_keys.popitem()
                stack.pop()
        return self._steps[_key(first[1])]

    def edges(
        self, file: RecipeFile, recipe: Recipe
    ) -> Iterator[tuple[EdgeKind, tuple[RecipeFile, Recipe]]]:
        for text in recipe.requires:
            yield "run", self.choose(text, file)
        for text in recipe.run.requires:
            yield "run-only", self.choose(text, file)
        for text in recipe.build_requires:
            tool = self.choose(text, file)
            yield "build", tool
            for runtime in tool[1].toolchain.runtime:
                yield "run", self.choose(runtime, tool[0])
        for text in recipe.check.requires:
            yield "check", self.choose(text, file)
        if recipe.check.model_gpu:
            yield "check", self.choose(MODEL, file)
        if not recipe.bare:
            for text in self.platform.base:
                yield "base", self.choose(text)

    def _named(self, text: str, user: RecipeFile | None) -> tuple[RecipeFile, Recipe | None]:
        name, _, version = text.partition("@")
        file = self.catalogue.recipe(name, user)
        version = version or self.overrides.get(name, {}).get("version", "")
        if version and version not in file.versions:
            raise InputError(
                "unknown-version",
                f"{user.path + ': ' if user else ''}{name} has no version {version}",
                f"{file.path} has {', '.join(file.versions)}",
            )
        return file, file.versions.get(version)

    def _called_for(self, names: Sequence[str]) -> str:
        """A recipe that names a platform settles it for all that it depends on."""
        callers: dict[str, str] = {}
        seen = set(names)
        queue: list[tuple[str, RecipeFile | None]] = [(name, None) for name in names]
        for text, user in queue:
            file, named = self._named(text, user)
            default = named or file.versions.get(file.default)
            candidates = [default] if default else list(file.versions.values())
            recipe = candidates[0]
            if len({candidate.platform for candidate in candidates}) > 1:
                continue
            if recipe.platform:
                callers.setdefault(recipe.platform, f"{recipe.name} {recipe.version}")
                continue
            at_run_time = (*recipe.requires, *recipe.run.requires)
            for needed in (*at_run_time, *recipe.build_requires, *recipe.check.requires):
                if needed not in seen:
                    seen.add(needed)
                    queue.append((needed, file))
        if len(callers) > 1:
            raise InputError(
                "platform-mix",
                ", but ".join(f"{who} calls for {name}" for name, who in callers.items()),
                "choose one with --platform, or ask for versions that share one as NAME@VERSION",
            )
        name, who = next(iter(callers.items()), (DEFAULT_PLATFORM, ""))
        self._because = f"{who} calls for" if who else "is the default"
        return name


def _key(recipe: Recipe) -> _Key:
    return recipe.name, recipe.version


def _cycle(chain: list[_Key], again: _Key, file: RecipeFile) -> InputError:
    names = [name for name, _ in (*chain[chain.index(again) :], again)]
    return InputError(
        "cycle",
        f"{file.path}: the dependencies form a cycle: {' -> '.join(names)}",
        "remove one of them; recipes in a platform's base need bare = true",
    )
