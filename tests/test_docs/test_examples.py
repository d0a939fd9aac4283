"""Each page's `console` blocks, run in one shell from top to bottom, must print what they show."""

import os
import re
import shlex
import subprocess

import pytest

from tests.support.driver import COMMAND, write_files
from tests.test_docs.pages import code_blocks, exchanges


def test_the_tutorial(store, tmp_path):
    store.env["STORE_RECIPES"] = ""
    run_page("docs/tutorial.md", store, tmp_path)


@pytest.mark.large
def test_the_readme(new_store, tmp_path):
    run_page("README.md", new_store(), tmp_path)


@pytest.mark.parametrize(
    "page", ["audits", "caches", "explain", "exports", "gc", "publishing", "rollback"]
)
def test_a_page_about_app(page, new_store, tmp_path):
    store = new_store("shell")
    for name, requires, script in (
        ("libfoo", [], "mkdir $out/share; echo foo >$out/share/foo"),
        ("app", ["libfoo"], "install -D <(printf '#!/bin/sh\\necho hello') $out/bin/app"),
    ):
        text = f"name = '{name}'\nversion = '1.0'\nrequires = {requires}\n"
        (store.recipes / f"{name}.toml").write_text(f"{text}build.script = '''{script} '''\n")
    store("realise", "app")
    run_page(f"docs/{page}.md", store, tmp_path)


def run_page(page, store, tmp_path):
    """A block whose first line is a comment with a file's name is saved there."""
    script, shown = [], []
    for language, text in code_blocks(page):
        if language == "console":
            for command, output in exchanges(text):
                script += [command, r"printf '\0'"]
                shown.append((command, output))
        elif file := re.match(r"# (\S+)\n", text):
            script.append(f"printf %s {shlex.quote(text)} | install -Dm644 /dev/stdin {file[1]}")
    assert shown

    write_files(tmp_path, {"bin/store": f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n'})
    environment = store.environment() | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", "\n".join(script)],
        cwd=tmp_path,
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
