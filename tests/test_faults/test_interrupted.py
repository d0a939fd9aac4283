"""Kill each command that writes, and fill its disk, step by step. -s shows the counts."""

import os
import subprocess
import sys

import pytest

from store.base.disk import remove_tree
from tests.support.driver import REPOSITORY

COMMANDS = ["add", "realise", "build", "pull", "push", "export", "archive", "repair"]
COMMANDS += ["prune", "copy", "init", "new"]
# The tests of publishing and gc kill those two themselves.
SWEEPS = [(name, "kill") for name in COMMANDS]
SWEEPS += [(name, "full") for name in [*COMMANDS, "publish", "gc"]]
STRIDES = {"build": 47, "gc": 1, "init": 1, "new": 3, "pull": 23, "push": 23, "copy": 23}


@pytest.fixture(scope="session")
def steps(compiled):
    return compiled("steps.c")


@pytest.fixture
def sweep(steps, tmp_path, request):
    def run(name, fault, stride=1):
        (folder := tmp_path / "world").mkdir()
        env = {"LD_PRELOAD": steps, "PYTHONPATH": str(REPOSITORY), "PYTHONDONTWRITEBYTECODE": "1"}
        env |= {"STORE_CACHE": "downloads", "STORE_RECIPES": "recipes"}
        env |= {"STORE_SETTINGS": "settings.toml"}
        if name == "build":
            env["SHELL_AREA"] = str(request.getfixturevalue("new_store")("shell").root)
        command = [sys.executable, "-m", "tests.test_faults.sweep", name, fault, str(stride)]
        done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        for name in ("world", "scene"):
            remove_tree(str(tmp_path / name))
        return int(done.stdout)

    return run


@pytest.mark.parametrize(("name", "fault"), SWEEPS)
def test_some_steps(sweep, name, fault):
    assert sweep(name, fault, STRIDES.get(name, 13)) > 1


@pytest.mark.large
@pytest.mark.parametrize(("name", "fault"), SWEEPS)
def test_every_step(sweep, name, fault):
    count = sweep(name, fault)
    assert count > 2
    print(f"{name}, {fault}: {count} steps")


@pytest.mark.parametrize("name", [name for name in [*COMMANDS, "publish"] if name != "build"])
def test_data_is_synced_before_it_gets_its_name(sweep, name):
    assert sweep(name, "power")
