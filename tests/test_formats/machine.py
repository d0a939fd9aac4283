"""A machine that has what a release stored. The record_*_release.py scripts recorded it below /mnt.

`top` has a launcher of each kind and a site, and needs `low`, which has a site too.
"""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.driver import COMMAND
from tests.test_formats.frozen import thaw

# By the number of each release's build rules.
TOP_IDS = {1: "72f0453339de8eaea60a39f9ad61a7a9", 2: "d30582ab5a0241dd0db63a8fd15807fc"}
PROGRAMS = "{0}script a; {0}snake b; {0}program c"
SAID = "script low a\nsnake low b\nprogram low c"
TRUST = ("--trust", "cache/key.pub")


def fixture_file(rules, name):
    return Path(__file__).parent / f"{rules}/release/{name}.jsonl"


class Machine:
    """Runs commands with a directory of its own mounted at /mnt, where the fixtures were made."""

    def __init__(self, folder, rules):
        self.folder, self.rules = folder, rules
        self.top = f"el8_amd64_gcc13/external/top/1-{TOP_IDS[rules]}"

    def has(self, *names):
        for name in names:
            thaw(fixture_file(self.rules, name), self.folder / name)

    def run(self, *words, code=0):
        mount = ["bwrap", "--dev-bind", "/", "/", "--bind", self.folder, "/mnt", "--chdir", "/mnt"]
        # gc would see the processes of other tests, which name the same paths below /mnt.
        mount += ["--unshare-pid", "--proc", "/proc"]
        variables = {"PATH": "/usr/bin:/bin", "HOME": "/mnt/home", "REAL_PYTHON": sys.executable}
        variables |= {"STORE_ROOT": "/mnt/store", "STORE_CACHE": "/mnt/local-cache"}
        done = subprocess.run([*mount, *words], env=variables, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        self.stderr = done.stderr
        return done.stdout.strip()

    def __call__(self, *words, code=0):
        return self.run(*COMMAND, *words, code=code)

    def verified(self, *words):
        return json.loads(self("verify", *words, "--json"))["paths"]

    def runs_in(self, root, view=""):
        """`top` works from its own directory below `root`, and from the merged `view`."""
        for folder in filter(None, (f"{root}/{self.top}", view)):
            assert self.run("sh", "-ec", PROGRAMS.format(f"{folder}/bin/")) == SAID
        site = self.folder / root / self.top / "site"
        assert Path(site.read_text().strip()) == Path(f"/mnt/{root}/{self.top}/private/word")

    def runs(self, *words):
        assert self("run", *words, "--", "sh", "-ec", PROGRAMS.format("")) == SAID
