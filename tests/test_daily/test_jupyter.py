"""From an empty directory to a kernel that runs a real model, as docs/environments.md says."""

import shlex
import subprocess

import pytest

from tests.test_docs.pages import code_blocks

MODEL = """
import torch, transformers
pipe = transformers.pipeline(model="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
print(pipe("This works very well.")[0]["label"], torch.version.cuda)
"""
# Runs each argument in the kernel `analysis`, and restarts that when it reads a line.
CLIENT = """
import sys
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(kernel_name="analysis", startup_timeout=600)
def show(message):
    content = message["content"]
    if content.get("name") == "stdout" or "ename" in content:
        print(content.get("text") or content["ename"] + " " + content["evalue"], end="")
for code in sys.argv[1:]:
    client.execute_interactive(code, output_hook=show)
    print("|", flush=True)
    input()
    manager.restart_kernel()
    client.wait_for_ready(600)
manager.shutdown_kernel()
"""


def answer_of(client):
    text = ""
    while not text.endswith("|\n"):
        text += (line := client.stdout.readline())
        assert line, text
    return text.removesuffix("|\n").strip()


@pytest.mark.large
def test_a_kernel_runs_a_model_and_sees_what_is_installed_later(store, tmp_path):
    (project := tmp_path / "analysis").mkdir()
    store.env |= {"JUPYTER_DATA_DIR": str(tmp_path / "jupyter"), "STORE_RECIPES": ""}
    store.env["IPYTHONDIR"] = str(tmp_path / "ipython")
    _, script = next(iter(code_blocks("docs/environments.md")))
    commands = list(map(shlex.split, script.splitlines()))
    assert len(commands) <= 4
    for program, *words in commands:
        if program == "store":
            store(*words, cwd=project)
        else:
            subprocess.run([program, *words], cwd=project, env=store.environment(), check=True)
    later = "import humanize; print(humanize.ordinal(2))"
    command = [project / ".store-env/bin/python3", "-c", CLIENT, MODEL, later, later]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, env=store.environment(), **pipes) as client:
        assert answer_of(client) == "POSITIVE None"
        client.stdin.write("\n")
        assert answer_of(client).startswith("ModuleNotFoundError")
        store("install", "humanize", cwd=project)
        client.stdin.write("\n")
        assert answer_of(client) == "2nd"
        client.stdin.write("\n")
    assert client.returncode == 0
