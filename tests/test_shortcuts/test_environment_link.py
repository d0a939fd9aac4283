"""A `.store-env` that `realise` knows to be current is the one that it would work out afresh."""

import os
import shutil

import pytest

from store import api
from store.base.disk import remove_tree
from store.objects.manifest import describe
from store.realise.resolve_names import existing
from store.realise.store_env_symlink import keep_if_current
from tests.support.driver import opened


class Project:
    """It lists `app`, which needs `library`. Its `.store-env` is known to be current."""

    def __init__(self, store, directory):
        self.store, self.directory = store, directory
        for name, requires in (("library", []), ("app", ["library"]), ("other", [])):
            store.recipe(name, f"echo first >$out/{name}", requires=requires)
        self.lists('"app"')
        store("realise")
        self.library = opened(store.path("library"))
        assert self.is_known()

    def lists(self, names):
        (self.directory / "store.toml").write_text(f"packages = [{names}]\n")

    def is_known(self):
        with self.store.context(project=str(self.directory / "store.toml")) as context:
            request = api.Request(context.catalogue.project.packages)
            return keep_if_current(context, existing(context, request))

    def realised(self):
        self.store("realise")
        view = os.readlink(self.directory / ".store-env")
        roots = [root["label"] for root in self.store.json("root", "list")]
        return view, sorted(os.listdir(view)), str(self.directory / ".store-env") in roots

    def realised_afresh(self):
        os.unlink(self.directory / ".store-env")
        for name in ("current", "views", "environments"):
            remove_tree(f"{self.store.root}/.store/{name}")
        return self.realised()


@pytest.fixture
def project(new_store, tmp_path, monkeypatch):
    (directory := tmp_path / "project").mkdir(exist_ok=True)
    monkeypatch.chdir(directory)
    return Project(new_store("shell"), directory)


def another_package(project):
    project.lists('"app", "other"')


def a_changed_recipe(project):
    project.store.recipe("library", "echo second >$out/library")


def other_content_under_the_same_id(project):
    (files := project.directory.parent / "files").mkdir()
    (files / "second").touch()
    other = opened(project.store("add", files, "--name", "x", "--version", "1").stdout.strip())
    manifest = project.library.manifest
    remove_tree(project.library.location)
    with project.store.context() as context, context.store.scratch() as scratch:
        shutil.copytree(files, out := f"{scratch}/out")
        described = describe(manifest.derivation, other.tree, manifest.provenance)
        context.store.register(out, described, other.tree)


def a_lost_view(project):
    remove_tree(os.readlink(project.directory / ".store-env"))


def a_link_that_gc_does_not_know(project):
    remove_tree(f"{project.store.root}/.store/environments")


def a_damaged_note(project):
    for note in (project.store.root / ".store/current").iterdir():
        note.unlink()
        note.touch()


@pytest.mark.parametrize(
    "change",
    [
        another_package,
        a_changed_recipe,
        other_content_under_the_same_id,
        a_lost_view,
        a_link_that_gc_does_not_know,
        a_damaged_note,
    ],
)
def test_the_link_after_a_change(project, change):
    change(project)
    used = project.realised()
    assert project.is_known()
    assert used == project.realised_afresh()


def test_a_lost_dependency_is_reported(project):
    remove_tree(project.library.location)
    assert "which is not in the store" in project.store("realise", code=1).stderr


def test_the_host_chooses_among_variants_each_time(project):
    backend = 'backend = { name = "cpu", variant-of = "other" }'
    project.store.recipe("other", "touch $out/other", toml=backend)
    project.lists('"other"')
    project.realised()
    assert not project.is_known()


def test_gc_removes_the_note_with_its_view(project):
    first = os.path.basename(project.realised()[0])
    a_changed_recipe(project)
    second = os.path.basename(project.realised()[0])
    assert {first, second} <= set(os.listdir(notes := project.store.root / ".store/current"))
    project.store("gc", "--older-than", "0s", "--only", "store")
    assert os.listdir(notes) == [second]
