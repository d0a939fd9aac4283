"""A project whose `[replace]` table a test rewrites."""

import textwrap
from functools import partial

import pytest

from tests.support.driver import write_files


class Project:
    def __init__(self, store, folder, head):
        self.store, self.folder, self.head = store, folder, textwrap.dedent(head)
        self.replace()

    def replace(self, *lines):
        write_files(self.folder, {"store.toml": "\n".join([self.head, "[replace]", *lines, ""])})

    def __call__(self, *words, **options):
        return self.store(*words, cwd=self.folder, **options)


@pytest.fixture
def project_of(tmp_path):
    return partial(Project, folder=tmp_path / "project")
