"""Commands change a user's files while editors and other commands do so too."""

import hashlib
import json
import tomllib

import pytest

from derivations.errors import Error
from store import api
from store.base.safe_user_file_edits import change_files
from tests.support.driver import write_files
from tests.support.routes import RoutedServer
from tests.support.servers import serving
from tests.test_daily.test_new import add_sdist, release
from tests.test_imports.registries import add_wheel


def all_at_once(store, commands):
    for process in [store.start(*words) for words in commands]:
        said = process.communicate()
        assert process.returncode == 0, said


def test_a_recipe_that_is_saved_while_bump_downloads_keeps_both_changes(store):
    file = store.recipes / "lib.toml"

    def save_and_answer(*_):
        file.write_text(file.read_text().replace("true", "make all"))
        return b"two"

    with serving(RoutedServer(save_and_answer)) as server:
        source = f'{{ url = "{server.url}/lib-{{version}}.tar.gz", sha256 = "{"0" * 64}" }}'
        file.write_text(f'name = "lib"\nversion = "1"\nbuild.script = "true"\nsource = [{source}]')
        store("bump", "lib", "2")
    table = tomllib.loads(file.read_text())
    assert (table["version"], table["build"]["script"]) == ("2", "make all")
    assert table["source"][0]["sha256"] == hashlib.sha256(b"two").hexdigest()
    assert len(server.requests) == 1


def test_six_commands_at_once_all_reach_the_project_file(store, project):
    names = [f"tool{letter}" for letter in "abcdef"]
    for name in names:
        write_files(project / name, release(name))
    all_at_once(store, [("new", name) for name in names])
    all_at_once(store, [("develop", name) for name in names])
    table = tomllib.loads((project / "store.toml").read_text())
    assert sorted(table["packages"]) == sorted(table["develop"]) == names
    all_at_once(store, [("develop", name, "--stop") for name in names])
    assert "develop" not in tomllib.loads((project / "store.toml").read_text())


def test_a_lock_file_that_changes_during_a_solve_is_not_overwritten(empty_store, web):
    add_wheel(web, "aa", "1.0", {})
    empty_store.recipe("pins", toml='bare = true\nimport = {registry = "pypi", packages = ["aa"]}')
    file = empty_store.recipes / "pins/pins-1.0.el8_amd64_gcc13.lock"

    def save_and_answer(path, _):
        file.write_text("from a colleague")
        return web.files.get(path, 404)

    with (
        serving(RoutedServer(save_and_answer)) as server,
        empty_store.context(registries={"pypi": (server.url,)}) as context,
        pytest.raises(Error, match="was changed while pins was being solved"),
    ):
        api.lock(context, api.Request(["pins"]))
    assert file.read_text() == "from a colleague"


def test_new_finishes_when_it_is_run_again_after_its_lock_failed(store, project, web):
    store.settings.write_text(f'registries.pypi = ["{web.url}"]')
    files = {"PKG-INFO": "Name: top\nVersion: 1.0\nRequires-Dist: needed\n", "setup.py": ""}
    add_sdist(web, "top", "top-1.0.tar.gz", files)
    assert "needed" in store("new", "top", code=1).stderr
    add_wheel(web, "needed", "1.0", {})
    store("new", "top")
    (lock,) = store.recipes.glob("*.lock")
    assert [pin["name"] for pin in json.loads(lock.read_text())["packages"]] == ["needed"]
    assert tomllib.loads((project / "store.toml").read_text())["packages"] == ["py3-top"]


def test_a_changed_file_keeps_its_mode_and_the_link_to_it(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o660)
    (link := tmp_path / "link").symlink_to("real")
    change_files({str(link): lambda old: old + b" and new"})
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("old and new", 0o660)
    assert link.is_symlink() and sorted(tmp_path.iterdir()) == [link, real]
