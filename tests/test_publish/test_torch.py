"""The real torch closures through `publish --to`. With -s, each prints what it wrote."""

import os
from pathlib import Path

import pytest

from store.base import disk
from store.base.units import size_text
from tests.support.driver import COMMAND, output_of

PROGRAM = """
import subprocess, sys, torch
weights = torch.full((4, 4), 2.0, requires_grad=True)
weights.square().sum().backward()
assert weights.grad.eq(4).all()
subprocess.run([sys.executable, "-c", "import numpy"], check=True)
print(bool(torch.version.hip), open("/proc/self/maps").read())
"""


CHANGES = {
    "program": "bin/changed",
    "library": "lib/libchanged.a",
    "module": "lib/python3.12/site-packages/changed.py",
}


def require_small_test_areas(store, baseline, folder):
    """A one-file change adds a view with under a tenth of the 6,054 entries that it once had."""
    for kind, file in CHANGES.items():
        script = f"mkdir -p $(dirname $out/{file}); echo 'N = 1' >$out/{file}"
        store.recipe(f"changed-{kind}", script, requires=["py3-torch"])
        words = ["--reference", baseline, "--to", folder / kind, "--view", "pr"]
        store("publish", f"changed-{kind}", *words)
        entries = sum(1 for _ in disk.walk(f"{folder / kind}/views/pr/"))
        print(f"a test area with a new {kind} has a view of {entries} entries")
        assert entries < 605
    python = folder / "module/views/pr/bin/python3"
    assert output_of(python, "-c", "import changed, torch; print(changed.N)") == "1"


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("py3-torch", marks=pytest.mark.large),
        pytest.param("py3-torch-rocm", marks=pytest.mark.hours),
    ],
)
def test_the_closure_runs_from_an_area(store, empty_store, as_client, area, tmp_path, name):
    store.cache = Path(os.environ.get("STORE_CACHE", "~/.cache/store")).expanduser()
    store("realise", name)
    words = ["publish", name, "--to", area, "--view", "torch"]
    # For a place on CVMFS, it is checked against the rules there.
    assert not store(*words, "--prefix", "/cvmfs/sw.test/week0", "--dry-run").stderr
    try:
        packages = store.json(*words)["packages"]
        assert {package["state"] for package in packages} == {"new"}
        assert not store.json(*words)["changed"]
        files, size = (sum(package[key] for package in packages) for key in ("files", "size"))
        entries = sum(1 for _ in disk.walk(f"{area}/.versions"))
        print(f"\n{name}: {len(packages)} paths, {files} files, {size_text(size)}")
        print(f"its view has {entries} entries")

        script = 'sh "$1"/install.sh "$2" >&2 && . "$2"/init.sh && python3 -c "$3"'
        shell = ["env", "-i", "PATH=/usr/bin:/bin", "sh", "-c", script, "sh"]
        done = as_client(
            store, area, area, *shell, area, tmp_path / "mine", PROGRAM, hide=store.root
        )
        assert done.returncode == 0, done.stderr
        assert done.stdout.startswith(str(name.endswith("rocm")))
        libraries = [line for line in done.stdout.splitlines() if "libtorch_cpu" in line]
        assert libraries and all(f" {area}/" in line for line in libraries)

        if name == "py3-torch":
            require_small_test_areas(store, area, tmp_path)

        done = as_client(empty_store, area, area, *COMMAND, "verify", area)
        assert done.returncode == 0, done.stdout + done.stderr
    finally:
        disk.remove_tree(str(area))
