"""The tutorial, run as it stands in its page: one shell, from top to bottom."""

import os
import re
import shlex
import subprocess

from tests.support.driver import COMMAND, write_files
from tests.test_docs.pages import code_blocks, exchanges


def test_each_command_prints_what_the_page_shows(store, tmp_path):
    script, shown = [], []
    for language, text in code_blocks("docs/tutorial.md"):
        if language == "console":
            for command, output in exchanges(text):
                script += [command, r"printf '\0'"]
                shown.append((command, output))
        else:
            file = re.match(r"# (\S+)\n", text)
            assert file, f"neither commands nor a file that names itself:\n{text}"
            script.append(f"printf %s {shlex.quote(text)} | install -Dm644 /dev/stdin {file[1]}")
    assert len(shown) > 10

    write_files(tmp_path, {"bin/store": f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n'})
    (tmp_path / "work").mkdir()
    environment = store.environment() | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    del environment["STORE_RECIPES"]
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", "\n".join(script)],
        cwd=tmp_path / "work",
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )

    printed = done.stdout.split("\0")
    assert done.returncode == 0, f"$ {shown[len(printed) - 1][0]}\n{printed[-1]}{done.stderr}"
    for (command, expected), output in zip(shown, printed[:-1], strict=True):
        pattern = ".*".join(map(re.escape, expected.split("…")))
        assert re.fullmatch(pattern, output, re.DOTALL), f"$ {command}\n{output}"
