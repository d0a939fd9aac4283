"""What users do with torch, from an export that was moved to a host with no store."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.exports import Host, export_to

pytestmark = pytest.mark.large
HERE = Path(__file__).parent
STACKS = {
    "el8": ["py3-torch@2.13.0", "notebooks@1", "gcc@13.4.0", "ninja@1.13.2"],
    "deb13": ["py3-torch@2.6.0", "notebooks@2", "gcc@14.2.0", "ninja@1.12.1"],
}


@pytest.fixture(params=STACKS)
def run(request, own_store, tmp_path):
    shutil.copytree(HERE / "recipes", own_store.recipes, dirs_exist_ok=True)
    tree = export_to(own_store, tmp_path / "first", *STACKS[request.param], link=True)
    # torch does not quote the paths in its compilers' commands.
    tree, host = tree.rename(tmp_path / "moved"), Host(tmp_path / "host", hidden=own_store.root)
    variables = {"HOME": host.folder, "OMP_NUM_THREADS": 4 * os.cpu_count(), "USER": "user"}
    return lambda name, *words: host.run(tree / "bin" / name, *words, **variables).stdout


def test_torch_compile_and_an_openmp_extension_give_the_right_numbers(run):
    assert run("python3", HERE / "scripts/compiled.py").split() == [str(10**12), str(10**6)]


def test_a_notebook_imports_the_stack(run, tmp_path):
    source = "import torch; open('sum', 'w').write(str(int(torch.ones(7).sum())))"
    cell = {"cell_type": "code", "source": source, "metadata": {}, "outputs": []}
    cells = [cell | {"execution_count": None}]
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}
    (tmp_path / "host/stack.ipynb").write_text(json.dumps(notebook))
    run("jupyter", "execute", "stack.ipynb")
    assert (tmp_path / "host/sum").read_text() == "7"
