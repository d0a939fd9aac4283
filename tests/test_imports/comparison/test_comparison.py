"""Real packages do the same under `store run`, and from a moved export, as after their installer.

`pytest -m large tests/test_imports/comparison` runs all cases, in your own store. It needs
micromamba, and for Debian mmdebstrap and root. The gate runs a few against their recorded output.
"""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from store.base.disk import remove_tree
from store.settings import load_settings
from tests.support import driver
from tests.support.driver import Driver
from tests.test_imports.comparison import installers

CASES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text())
ALL = [(registry, name) for registry, cases in CASES.items() for name in cases]
PLATFORMS = dict.fromkeys(["conda", "pypi"], "el8_amd64_gcc13") | {"debian": "deb13_amd64_gcc14"}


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


def lock(store, recipes):
    """Returns the version of each package in the lock files."""
    store("lock", recipes[-1])
    files = (next((store.recipes / name).glob("*.lock")) for name in recipes)
    locks = (json.loads(file.read_text()) for file in files)
    return {pin["name"]: pin["version"] for found in locks for pin in found["packages"]}


def outcome(words, job, folder, env):
    folder.mkdir()
    env = {"PATH": os.defpath, "HOME": str(folder), "LANG": "C.UTF-8"} | env
    command = [*map(str, words), "bash", "-ec", job]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, input="")
    return done.stdout if not done.returncode else f"failed: {done.stdout}{done.stderr}"


def outcomes_in_store(store, recipe, case, tmp_path):
    store("export", recipe, "--link", "--to", tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    subprocess.run([moved / "bin/store-relocate"], check=True)
    exported = ["bash", "-c", '. "$0"/init.sh; exec "$@"', moved]
    own = {name: value for name, value in store.environment().items() if name.startswith("STORE_")}
    try:
        found = {
            "run": outcome(
                [*driver.COMMAND, "run", recipe, "--"], case["job"], tmp_path / "run", own
            ),
            "export": outcome(exported, case["job"], tmp_path / "export", {}),
        }
        if "suite" in case:
            said = outcome(exported, case["suite"], tmp_path / "suite", {})
            assert not said.startswith("failed"), said
    finally:
        remove_tree(str(moved))
    return found


@pytest.mark.large
@pytest.mark.parametrize(("registry", "name"), ALL)
def test_as_after_its_own_installer(registry, name, tmp_path):
    settings, case = load_settings(), CASES[registry][name]
    store = Driver(settings.root, settings.cache, tmp_path)
    recipes = write_recipe(store, registry, name)
    everything = [package for other in CASES[registry] for package in packages_of(registry, other)]
    theirs = getattr(installers, registry)(everything, lock(store, recipes))
    expected = outcome(theirs, case["job"], tmp_path / "theirs", {})
    assert expected.strip() and not expected.startswith("failed"), f"the job is wrong: {expected}"
    if "refused" in case:
        assert case["refused"] in store("realise", recipes[-1], code=1).stderr
    else:
        found = outcomes_in_store(store, recipes[-1], case, tmp_path)
        assert found == dict.fromkeys(found, expected), f"{found}, and not {expected!r}"


@pytest.mark.parametrize(("registry", "name"), [c for c in ALL if "gate" in CASES[c[0]][c[1]]])
def test_as_recorded_from_its_own_installer(store, registry, name, tmp_path):
    case = CASES[registry][name]
    (recipe,) = write_recipe(store, registry, name, pinned=True)
    lock(store, [recipe])
    found = outcomes_in_store(store, recipe, case, tmp_path)
    assert found == dict.fromkeys(found, case["gate"]["output"])
