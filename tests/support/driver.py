"""Run the `store` command as a user would, on recipes that a test writes."""

import contextlib
import json
import os
import pty
import subprocess
import sys
import textwrap
from pathlib import Path

from derivations.file_tree import content_digest
from store.context import Context
from store.objects.store_path import StorePath
from store.settings import Settings

REPOSITORY = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, str(REPOSITORY / "cli.py")]


def write_files(folder, files):
    """Text is dedented, and is made executable if it starts with `#!`."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        path.write_bytes(data)
        path.chmod(0o755 if data.startswith(b"#!") else 0o644)
    return Path(folder)


def output_of(*command, **options):
    """What a program prints when it is run with an empty environment."""
    options.setdefault("env", {})
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def opened(location):
    *root, platform, group, name, version = Path(location).parts
    return StorePath(str(Path(*root)), f"{platform}/{group}/{name}/{version}")


class Driver:
    def __init__(self, root, cache, folder):
        self.root = Path(root)
        self.cache = Path(cache)
        self.recipes = Path(folder, "recipes")
        self.recipes.mkdir(parents=True, exist_ok=True)
        self.settings = Path(folder, "settings.toml")
        self.settings.touch()
        self.env = {}

    def recipe(self, name, script="", *, files=None, toml="", requires=(), tools=()):
        """Write a recipe. `files` become its source; `toml` is added after the top-level keys."""
        lines = [f'name = "{name}"', 'version = "1.0"', f"requires = {json.dumps(list(requires))}"]
        lines += [f"build-requires = {json.dumps(list(tools))}", textwrap.dedent(toml)]
        if files:
            write_files(self.recipes / name / "src", files)
            lines += ["[[source]]", 'path = "src"']
        if script:
            lines += ["[build]", f"script = '''\n{textwrap.dedent(script)}\n'''"]
        return write_files(self.recipes / name, {"recipe.toml": "\n".join(lines).encode()})

    def environment(self):
        own = {"ROOT": self.root, "CACHE": self.cache, "RECIPES": self.recipes}
        own["SETTINGS"] = self.settings
        return os.environ | {f"STORE_{key}": str(value) for key, value in own.items()} | self.env

    def start(self, *words, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
        command = [*COMMAND, *map(str, words)]
        return subprocess.Popen(command, env=self.environment(), **pipes | options)

    def __call__(self, *words, code=0, **options):
        """Run a command, and require its exit code and that it shows no traceback."""
        process = self.start(*words, **options)
        out, err = process.communicate()
        assert process.returncode == code, out + err
        # A build's own traceback is quoted with an indent.
        assert "\nTraceback" not in f"\n{err}", err
        return subprocess.CompletedProcess(process.args, code, out, err)

    def on_a_terminal(self, *words):
        """Run a command with a terminal as its stderr. Returns its stdout, and what that got."""
        self.env |= {"TERM": "xterm", "COLUMNS": "100"}
        ours, theirs = pty.openpty()
        process = self.start(*words, stderr=theirs)
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while data := terminal.read(4096):
                shown += data
        printed = process.communicate()[0]
        assert process.returncode == 0, shown
        return printed, shown

    def json(self, *words, code=0):
        return json.loads(self(*words, "--json", code=code).stdout)

    def realise(self, name, *words):
        return Path(self("realise", name, *words).stdout.strip())

    def path(self, name, *words):
        return Path(self("path", name, *words).stdout.strip())

    def content(self, name):
        return content_digest(opened(self.realise(name)).tree)

    def context(self, **settings):
        """For calls of the Python API on the same store."""
        given = {"root": str(self.root), "cache": str(self.cache), "jobs": 2}
        return Context(Settings(**given | {"recipes": (str(self.recipes),)} | settings))
