"""Completion, as bash asks for it."""

import shlex
import sys

import pytest

from tests.support.driver import COMMAND, REPOSITORY, output_of, write_files

ASK = """
    eval "$(store completion bash)"
    read -ra rule <<<"$(complete -p store)"
    for COMP_LINE; do
        export COMP_POINT=${#COMP_LINE} COMP_TYPE=9
        "${rule[-2]}" store 2>/dev/null
        echo "${COMPREPLY[*]}"
    done
"""


@pytest.fixture
def variables(empty_store, tmp_path):
    folder = write_files(tmp_path / "bin", {"store": f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"'})
    variables = empty_store.environment()
    # The shell's code sets PYTHONSAFEPATH, so cli.py does not find the modules beside it.
    return variables | {"PATH": f"{folder}:{variables['PATH']}", "PYTHONPATH": str(REPOSITORY)}


def test_bash_completes_commands_flags_recipes_and_options(empty_store, variables):
    empty_store.recipe("zebra", toml="options.stripes = 3")
    asked = {
        "store doc": "doctor",
        "store realise --keep": "--keep-going",
        "store realise gcc zeb": "zebra",
        "store path zebra --set zebra.s": "zebra.stripes=",
    }
    lines = output_of("bash", "-c", ASK, "bash", *asked, env=variables).splitlines()
    assert [line.strip() for line in lines] == list(asked.values())


def test_an_ordinary_run_loads_no_completion_and_no_dask(variables):
    code = "import cli, sys; cli.main(['realise', 'gcc', '--dry-run']); print(*sys.modules)"
    loaded = output_of(sys.executable, "-c", code, env=variables).split()
    assert "cli" in loaded and not {"argcomplete", "distributed", "rich"} & {*loaded}
