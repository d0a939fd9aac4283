"""A publisher whose cvmfs_server is the stand-in beside this file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from derivations.errors import Error
from store.base import disk
from store.publish.cvmfs_repository import Repository
from tests.support.driver import write_files

R = "sw.test"
SETTINGS = f"etc/cvmfs/repositories.d/{R}/server.conf"


class StandIn:
    def __init__(self, top, site):
        self.top, self.site = top, site
        self.mount, self.client = top / "cvmfs" / R, top / "client" / R
        self.flag = top / f"var/spool/cvmfs/{R}/in_transaction.lock"
        self.revision = self.flag.with_name("rdonly")
        for folder in (self.mount, self.revision):
            folder.mkdir(parents=True)
        script = Path(__file__).with_name("cvmfs_server.py")
        program = f'#!/bin/sh\nexec "{sys.executable}" -IS "{script}" "$@"\n'
        self.set({"bin/cvmfs_server": program, "calls": "", "stratum0/.cvmfspublished": "C0\nS1\n"})
        (top / "stratum0/tree").mkdir()
        os.setxattr(self.revision, "user.revision", b"1")
        self.configure()

    def configure(self, lines=""):
        self.set({SETTINGS: f"CVMFS_STRATUM0=file://{self.top}/stratum0\n{lines}"})

    def on_another_host(self, change):
        """Prepare `change`. Returns a command that makes it reach the stratum 0, and not us."""
        script = "mkdir $1; cp -a stratum0 var cvmfs $1"
        subprocess.run(["sh", "-ec", script, "sh", "earlier"], cwd=self.top, check=True)
        change()
        (self.top / "stratum0").rename(self.top / "later")
        for name in ("stratum0", "var", "cvmfs"):
            disk.remove_tree(str(self.top / name))
            (self.top / "earlier" / name).rename(self.top / name)
        (self.top / "earlier").rmdir()
        self.calls()
        return f"cd {self.top}; [ ! -e later ] || {{ rm -rf stratum0; mv later stratum0; }}"

    def set(self, files):
        write_files(self.top, files)

    def __call__(self, *words):
        subprocess.run([self.top / "bin/cvmfs_server", *words], check=True)

    def commit(self, files):
        self("transaction", R)
        write_files(self.mount, files)
        self("publish", R)
        self.calls()

    def calls(self):
        """The commands since this was last asked."""
        lines = (self.top / "calls").read_text().splitlines()
        self.set({"calls": ""})
        return [line.split()[0] for line in lines]

    def publish(self, *paths, to=R, **options):
        return self.site.publish(to, *paths, kind=Repository, **{"wait": 0} | options)

    def failure(self, *paths, **options):
        with pytest.raises(Error) as error:
            self.publish(*paths, **options)
        return f"{error.value.message}\n{error.value.hint}"
