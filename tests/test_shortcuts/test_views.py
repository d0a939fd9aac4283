"""Views, image layers and records of runs that a store keeps give what a fresh store gives."""

import os

import pytest

from store import api
from store.base.disk import remove_tree
from store.objects.generated_trees import lay_out, read_tree_record
from store.objects.manifest import describe
from store.views.run_environment import linked_view
from tests.support.driver import write_files
from tests.test_commands.test_repeat_run import APP, Runner
from tests.test_export.test_image_layers import Maker
from tests.test_imports.registries import add_conda, add_wheel
from tests.test_pins.conftest import PinnedProject
from tests.test_pins.test_running import entries_of

FILES = {"bin/tool": "#!first", "share/tool": ""}


def rebuilt(store, path, files):
    """Put other `files` under the id of `path`, as a build does that is not reproducible."""
    other = store.add(files, "other")
    derivation, provenance = path.manifest.derivation, path.manifest.provenance
    remove_tree(path.location)
    with store.context() as context, context.store.scratch() as scratch:
        lay_out(other.tree, lambda name: f"{other.location}/{name}", out := f"{scratch}/out")
        manifest = describe(derivation, other.tree, provenance)
        return context.store.register(out, manifest, other.tree)


def with_other_content(store):
    return rebuilt(store, store.add(FILES, "tool"), {"bin/second": "#!second"})


def with_other_id(store):
    return store.add(FILES, "tool", "2")


def view_of(store, path):
    with store.context() as context:
        tree = read_tree_record(linked_view(context.store, [path])).tree
    # Each place of a store is another, and shows in links and in generated files.
    return {n: e.kind == "link" and e.value.removeprefix(str(store.root)) for n, e in tree.items()}


def image_of(store, path):
    return store.image(path)[0]


@pytest.mark.parametrize("change", [with_other_content, with_other_id])
@pytest.mark.parametrize("made_of", [view_of, image_of])
def test_a_changed_path_in_a_view_and_in_an_image(tmp_path, made_of, change):
    used, fresh = Maker(tmp_path / "used"), Maker(tmp_path / "fresh")
    first = made_of(used, used.add(FILES, "tool"))
    assert made_of(used, change(used)) == made_of(fresh, change(fresh)) != first


def test_the_base_of_an_image(tmp_path):
    used, fresh = Maker(tmp_path / "used"), Maker(tmp_path / "fresh")
    first = used.image()[0]
    for store in (used, fresh):
        store.base = rebuilt(store, store.base, {"bin/sh": "#!another shell"})
    assert used.image()[0] == fresh.image()[0] != first


def test_the_published_view_under_a_projects_pins(empty_store, web, tmp_path):
    def published():
        with project.context() as context:
            destination = api.Destination(context, str(area))
            api.publish(context, api.Request(["pins"]), destination, view="main")
        return entries_of(f"{area}/views/main/")

    area, project = tmp_path / "area", PinnedProject(empty_store, web, tmp_path / "work")
    project.registries["conda"] = (web.url,)
    add_wheel(web, "small", "1", {"small.txt": ""})
    empty_store.recipe("shell", toml="bare = true")
    for version in "12":
        add_conda(web, "base", version, {f"share/python/{version}": ""})
        table = f'import = {{ registry = "conda", packages = ["base {version}.*"] }}'
        empty_store.recipe("python3", toml=f"bare = true\n{table}")
        project.lock('small = "*"', names=("python3", "pins"))
        used = published()
    assert os.listdir(area / "views/main/share/python") == ["2"]
    remove_tree(str(area))
    assert used == published()


def test_a_run_in_another_project(empty_store, tmp_path):
    here, there = (Runner(empty_store, tmp_path / name) for name in ("here", "there"))
    write_files(there.project, {"own/app.toml": APP.format("two")})
    first = here.repeated()[1]
    assert there.run()[1] == there.planned()[1] != first
