"""A process has one OpenMP runtime, whichever of its names each library asks for."""

import os
from pathlib import Path

import pytest

from tests.support.driver import output_of

# Each runtime numbers its own threads, so with two, the partial sums overwrite each other.
COUNT = """
    #include <ATen/Parallel.h>
    #include <iostream>
    int main() {
        at::set_num_threads(2);
        auto part = [](int64_t begin, int64_t end, int64_t) { return end - begin; };
        std::cout << at::parallel_reduce(0, 1000000, 1, int64_t(0), part, std::plus<int64_t>());
    }
"""
THREADS = {"OMP_NUM_THREADS": str(4 * os.cpu_count())}


def test_code_built_over_torch_counts_every_item(store, tmp_path):
    script = """
        mkdir $out/bin
        torch=/usr/$site_packages/torch
        g++ -std=c++20 -fopenmp -I$torch/include count.cpp -ltorch_cpu -lc10 $LDFLAGS \\
            -o $out/bin/count
    """
    store.recipe("count", script, files={"count.cpp": COUNT}, requires=["py3-torch"], tools=["gcc"])
    assert output_of(store.realise("count") / "bin/count", env=THREADS) == "1000000"
    store.env |= THREADS
    assert store("run", "count", "--", "count").stdout == "1000000"
    store("export", "count", "--link", "--to", tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    assert output_of(moved / "bin/count", env=THREADS) == "1000000"


@pytest.mark.large
def test_a_wheels_own_runtime_beside_torchs_gives_the_numbers_of_one_thread(store, tmp_path):
    toml = 'import = { registry = "pypi", packages = ["scikit-learn"] }'
    store.recipe("learn", toml=toml, requires=["py3-torch"])
    store("lock", "learn")
    store("export", "learn", "--link", "--to", tmp_path / "first")
    python = (tmp_path / "first").rename(tmp_path / "moved") / "bin/python3"
    script = Path(__file__).parent / "scripts/two_runtimes.py"
    for order in (["torch", "sklearn.cluster"], ["sklearn.cluster", "torch"]):
        assert output_of(python, script, *order, env={"OMP_NUM_THREADS": "4"}) == "equal"
