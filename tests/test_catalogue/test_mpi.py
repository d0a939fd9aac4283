"""Open MPI's mpirun starts ranks from a moved export, on a host that has no MPI of its own."""

import re
from pathlib import Path

import pytest

from derivations.catalogue import BUILT_IN
from tests.test_catalogue.rocm import SCRIPTS

DEB13 = "deb13_amd64_gcc14"


def two_ranks(tree, host, *command):
    """Open MPI needs a home directory. It can wait for ever once a rank has failed."""
    mpirun = (tree / "bin/mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2")
    return host.run("timeout", "300", *mpirun, *command, HOME=host.folder).stdout


@pytest.mark.large
@pytest.mark.parametrize("platform", ["el8_amd64_gcc13", DEB13])
def test_mpicc_and_mpirun_work(moved, platform):
    tree, host = moved("openmpi", "gcc", platform=platform)
    host.run(tree / "bin/mpicc", Path(BUILT_IN, "openmpi/sum.c"), "-o", "sum", HOME=host.folder)
    starter = [tree / "bin/store-exec"] if platform == DEB13 else []
    assert "2 ranks add up to 3" in two_ranks(tree, host, *starter, "./sum")


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(("py3-torch", "openmpi"), marks=pytest.mark.large),
        pytest.param(("py3-torch-rocm",), marks=pytest.mark.hours),
    ],
)
def test_torch_trains_over_its_mpi_back_end(moved, names):
    tree, host = moved(*names, platform=DEB13)
    script = SCRIPTS / "parallel.py"
    printed = two_ranks(tree, host, tree / "bin/python3", script, "mpi")
    assert re.findall("bias .*", printed) == ["bias 0.50"] * 2
