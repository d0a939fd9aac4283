"""Kill each command that writes, and fill its disk, step by step. -s shows the counts."""

import os
import subprocess
import sys

import pytest

from store.base.disk import remove_tree
from tests.support.driver import REPOSITORY

# Each scenario, with the stride between the steps that the short test tries.
STRIDES = {"build": 67, "realise": 23, "layers": 23, "add": 13, "repair": 13, "gc": 1, "root": 5}
STRIDES |= {"export": 31, "archive": 31, "image": 67, "keygen": 1, "checked_import": 67}
STRIDES |= {"pull": 23, "push": 23, "push_again": 23, "rollback_name": 7, "prune": 13, "copy": 31}
STRIDES |= {"publish": 31, "publish_pins": 67, "rollback": 7, "retire": 7}
STRIDES |= {"init": 3, "new": 3, "lock": 13, "install": 67, "uninstall": 47, "activate": 23}
STRIDES |= {"repeat": 7, "replace": 47, "migrate": 5, "bump": 7, "develop": 13, "fetch": 3}
# After a kill, `keygen` asks the user to move away what it has left: it never replaces a key.
SWEEPS = [(name, "kill") for name in STRIDES if name != "keygen"]
SWEEPS += [(name, "full") for name in STRIDES]
# These rename no file that has data, but for downloads, which are checked whenever they are used.
NO_NEW_NAMES = {"fetch", "gc", "keygen", "repeat"}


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
        if name in ("build", "checked_import"):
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
    assert sweep(name, fault, STRIDES[name]) > 1


@pytest.mark.large
@pytest.mark.parametrize(("name", "fault"), SWEEPS)
def test_every_step(sweep, name, fault):
    count = sweep(name, fault)
    assert count > 2
    print(f"{name}, {fault}: {count} steps")


@pytest.mark.parametrize("name", [name for name in STRIDES if name not in NO_NEW_NAMES])
def test_data_is_synced_before_it_gets_its_name(sweep, name):
    assert sweep(name, "power")
