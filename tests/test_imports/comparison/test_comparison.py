"""Real packages do the same from each of our six places as after their own installer.

`pytest -m large tests/test_imports/comparison` runs all cases, in your own store; choose some with
`-k "conda-proj and export"`. It needs micromamba, and for Debian mmdebstrap and root. Lock files
and the installers' trees are kept between runs. The gate runs a few jobs against recorded output.
"""

import functools
import json
import tomllib
from pathlib import Path

import pytest

from store.base.disk import remove_tree
from store.settings import load_settings
from tests.support.driver import Driver
from tests.test_imports.comparison import installers
from tests.test_imports.comparison.places import Places, run_script
from tests.test_imports.comparison.steps import (
    HOST_PROGRAMS,
    HOST_STEPS,
    TOOLS,
    outputs_in,
    script_of,
    steps_of,
)

CASES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text())
ALL = [(registry, name) for registry, cases in CASES.items() for name in cases]
WORKING = [(registry, name) for registry, name in ALL if "refused" not in CASES[registry][name]]
WORKING.sort(key=lambda case: (case[0], CASES[case[0]][case[1]].get("group", "")))
PLATFORMS = dict.fromkeys(["conda", "pypi"], "el8_amd64_gcc13") | {"debian": "deb13_amd64_gcc14"}
PLACES = ["store_path", "check", "run", "export", "area", "image"]


def impossible_steps(place, registry, case):
    """Return the steps that `place` cannot have by its nature."""
    steps = []
    if place == "store_path" and registry == "debian":
        # Debian's programs lie there as shipped. Only a view starts them with their own glibc.
        steps += ["job", "variable", "starts", "pkg-config", "cmake"]
    if place == "store_path" and "needs-view" in case:
        steps += ["job", "variable"]
    if place in ("check", "image"):
        # There is no host, so no git, ssh or python3 of the host's, and no man to read a page.
        steps += [*HOST_STEPS, "manual"]
    if place in ("store_path", "image") and case.get("needs-init"):
        # Nothing has read an init script, so the user's own shell lacks the package's variables.
        steps += ["job"]
    return steps


def packages_of(registry, name):
    return CASES[registry][name].get("packages", [name])


def write_recipe(store, registry, name, pinned=False):
    """As the manual shows it, with no template. Returns the names of it and the cases below it."""
    case = CASES[registry][name]
    wanted = case.get("requires", ["python3" if registry == "pypi" else "gcc-runtime"])
    below = [
        n
        for other in wanted
        if other in CASES[registry]
        for n in write_recipe(store, registry, other)
    ]
    requires = [f"{registry}-{other}" if other in CASES[registry] else other for other in wanted]
    packages = [case["gate"]["pin"]] if pinned else packages_of(registry, name)
    toml = f'platform = "{PLATFORMS[registry]}"\n'
    toml += f'import = {{ registry = "{registry}", packages = {json.dumps(packages)} }}'
    store.recipe(f"{registry}-{name}", toml=toml, requires=requires)
    return [*below, f"{registry}-{name}"]


def lock_if_needed(store, recipes):
    """Keep the lock files of an earlier run while they fit."""
    with store.start("path", *recipes) as planning:
        planning.communicate()
    if planning.returncode:
        store("lock", *recipes)


def locked_versions(store, recipes):
    files = (next((store.recipes / name).glob("*.lock")) for name in recipes)
    locks = (json.loads(file.read_text()) for file in files)
    return {pin["name"]: pin["version"] for found in locks for pin in found["packages"]}


class Comparison:
    """Makes each installer's results, and each group's places, when they are first asked for."""

    def __init__(self, directory):
        settings = load_settings()
        self.store = Driver(settings.root, settings.cache, installers.HOME.with_name("comparison"))
        # The mirror that tests use may lag behind.
        self.store.settings.write_text("debian-snapshot = true\n")
        self.directory = directory
        self.places = functools.lru_cache(1)(self._places)
        self.expected = functools.cache(self._expected)

    def _places(self, registry, group):
        cases = {n: CASES[r][n] for r, n in WORKING if r == registry}
        cases = {name: case for name, case in cases.items() if case.get("group") == group}
        names = [write_recipe(self.store, registry, name)[-1] for name in cases]
        lock_if_needed(self.store, names)
        tools = TOOLS if any("project" in case for case in cases.values()) else []
        # A group's places take gigabytes, so only one group has them at a time.
        remove_tree(str(directory := self.directory / "places"))
        directory.mkdir()
        return Places(self.store, names, tools, directory)

    def _expected(self, registry, name):
        case = CASES[registry][name]
        locked = locked_versions(self.store, write_recipe(self.store, registry, name))
        everything = [package for n in CASES[registry] for package in packages_of(registry, n)]
        words = getattr(installers, registry)(everything, locked, "project" in case)
        steps = steps_of(case)
        own = {step: code for step, code in steps.items() if step not in HOST_STEPS}
        found = outputs_in(run_script(words, script_of(own), self.directory))
        host = outputs_in(run_script([], script_of({"host": HOST_PROGRAMS}), self.directory))
        found |= {step: host["host"] for step in HOST_STEPS if step in steps}
        for step, output in found.items():
            assert output.strip() and "failed:" not in output, f"{step} is wrong: {output}"
        return found


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    yield Comparison(directory := tmp_path_factory.mktemp("comparison"))
    remove_tree(str(directory))


@pytest.mark.large
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("registry", "name"), WORKING)
def test_as_after_its_own_installer(comparison, registry, name, place):
    case = CASES[registry][name]
    run_there = getattr(comparison.places(registry, case.get("group")), place)
    expected = comparison.expected(registry, name)
    impossible = impossible_steps(place, registry, case)
    steps = {step: code for step, code in steps_of(case).items() if step not in impossible}
    found = outputs_in(run_there(f"{registry}-{name}", script_of(steps)))
    differences = [
        f"{step} differs: {found[step]!r}, and not {expected[step]!r}"
        for step in steps
        if found[step] != expected[step]
    ]
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)


@pytest.mark.large
@pytest.mark.parametrize(("registry", "name"), [c for c in ALL if "suite" in CASES[c[0]][c[1]]])
def test_its_own_suite_passes_from_a_moved_export(comparison, registry, name):
    case = CASES[registry][name]
    places = comparison.places(registry, case.get("group"))
    said = outputs_in(places.export(name, script_of({"suite": case["suite"]})))["suite"]
    assert "failed:" not in said, said


@pytest.mark.large
@pytest.mark.parametrize(("registry", "name"), sorted({*ALL} - {*WORKING}))
def test_what_cannot_work_is_refused(comparison, registry, name):
    (recipe,) = write_recipe(comparison.store, registry, name)
    lock_if_needed(comparison.store, [recipe])
    assert CASES[registry][name]["refused"] in comparison.store("realise", recipe, code=1).stderr


@pytest.mark.parametrize(("registry", "name"), [c for c in ALL if "gate" in CASES[c[0]][c[1]]])
def test_as_recorded_from_its_own_installer(store, registry, name, tmp_path):
    case = CASES[registry][name]
    (recipe,) = write_recipe(store, registry, name, pinned=True)
    store("lock", recipe)
    places, script = Places(store, [recipe], [], tmp_path), script_of({"job": case["job"]})
    for run_there in (places.run, places.export):
        assert outputs_in(run_there(recipe, script)) == {"job": case["gate"]["output"]}
    remove_tree(str(tmp_path / "moved"))
