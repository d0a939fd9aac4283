"""A package's init scripts over closures that are deep, or that hold many paths to one package."""

import subprocess

import pytest

from tests.support.exports import export_to

SHELLS = {"dash": ".", "bash": ".", "tcsh": "source"}


def layers(store, directory, depth, width):
    """Export layers in which each package requires the whole layer below. Returns the names too."""
    names, below = [], []
    for layer in range(depth):
        row = [f"n{layer}x{number}" for number in range(width)]
        for name in row:
            store.recipe(name, requires=below, toml=f'environment.PATH = ["/opt/{name}"]')
        names, below = names + row, row
    store.recipe("summit", requires=below)
    (top,) = export_to(store, directory, "summit", link=True).glob("el8*/*/summit/*")
    return top / "etc/profile.d", names


def read(shell, directory, names):
    """Check what the init script sets, and return the shell's trace of it."""
    file = directory / ("init.csh" if shell == "tcsh" else "init.sh")
    script = f"{SHELLS[shell]} {file}\n/usr/bin/printenv PATH\necho $N0X0_VERSION"
    done = subprocess.run(
        [shell, "-fxc", script], env={"PATH": "/usr/bin"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-1000:]
    path, version = done.stdout.split()
    assert path.split(":") == [*(f"/opt/{name}" for name in reversed(names)), "/usr/bin"]
    assert version.startswith("1.0-")
    return done.stderr.splitlines()


def test_each_package_is_read_once_and_tcsh_sets_its_path_once(empty_store, tmp_path):
    directory, names = layers(empty_store, tmp_path / "tree", 8, 3)
    # The top package's profile is read twice: to find the closure, and in its turn.
    reads = len(names) + 2
    for shell in SHELLS:
        trace = read(shell, directory, names)
        assert sum(line.endswith(("/profile.sh", "/profile.csh")) for line in trace) == reads
    assert sum(line.startswith("setenv PATH") for line in trace) == 1


@pytest.mark.large
def test_a_chain_deeper_than_shells_can_nest_is_set_up_whole(empty_store, tmp_path):
    directory, names = layers(empty_store, tmp_path / "tree", 1100, 1)
    for shell in SHELLS:
        read(shell, directory, names)
