"""Names of directories, and words on the command line, whose bytes are not UTF-8."""

import os

import pytest

from tests.support.driver import Driver, write_files

ODD = os.fsdecode(b"caf\xe9")
PROJECT = {
    "store.toml": 'packages = ["odd-app"]\nrecipes = ["."]',
    "odd-app/recipe.toml": """\
        name = "odd-app"
        version = "1"
        options.flavour = "plain"
        source = [{ path = "src" }]
        build.script = "mkdir $out/share; cp * $out/share"
        """,
    f"odd-app/src/{ODD}": "text",
}


def test_such_a_root_is_refused_before_any_command_starts(empty_store, tmp_path):
    empty_store.root = tmp_path / ODD
    empty_store.recipe("app")
    for words in (["realise", "app"], ["add", tmp_path, "--name", "a", "--version", "1"], ["gc"]):
        said = empty_store(*words, code=2).stderr
        assert r"caf\udce9' is not UTF-8" in said and "STORE_ROOT" in said
    assert not empty_store.root.exists()


@pytest.mark.parametrize(
    "words",
    [
        ["develop", "odd-app", ODD],
        ["realise", "--set", f"odd-app.flavour={ODD}"],
        ["export", "--to", "image.oci.tar", "--prefix", f"/{ODD}"],
        ["publish", "--to", ODD, "--prefix", "/opt/area"],
    ],
    ids=lambda words: words[0],
)
def test_what_a_record_cannot_hold_is_refused_and_nothing_changes(empty_store, tmp_path, words):
    project = write_files(tmp_path / "project", PROJECT)
    before = {file: file.is_file() and file.read_bytes() for file in project.rglob("*")}
    assert "is not UTF-8" in empty_store(*words, cwd=project, code=2).stderr
    assert {file: file.is_file() and file.read_bytes() for file in project.rglob("*")} == before


def test_the_commands_work_in_a_project_below_such_a_directory(new_store, shared_cache, tmp_path):
    project = write_files(
        tmp_path / ODD, PROJECT | {"made/Makefile": "install:\n\tcp Makefile $(PREFIX)"}
    )
    store = Driver(new_store("shell").root, project / ".cache", project / ".settings")
    store.cache.mkdir()
    (store.cache / "downloads").symlink_to(shared_cache / "downloads")
    store.env["PYTHONIOENCODING"] = "utf-8:strict"
    trust, area = ["--trust", project / "key.pub"], tmp_path / "area"
    commands = [
        *(["realise"], ["run", "--", "true"], ["shell", "odd-app", "--", "true"], ["path"]),
        *(["log"], ["show"], ["list"], ["graph"], ["why", "odd-app", "shell"], ["explain"]),
        *(["diff", "odd-app", "shell"], ["sbom"], ["provenance"], ["lock"], ["accept"], ["fetch"]),
        *(["verify", "odd-app"], ["audit", "--same", "all"], ["keygen", project / "key"]),
        ["push", "--to", project / "cache", "--key", project / "key"],
        ["pull", "--from", project / "cache", *trust],
        ["cache", "verify", project / "cache", *trust],
        ["export", "--to", project / "export"],
        *(["publish", "--to", area], ["retire", "--from", area, "--all"]),
        *(["root", "add", "odd-app"], ["gc", "--dry-run"], ["init", "inner"]),
        ["add", project / "odd-app/src", "--name", "tree", "--version", "1"],
        ["new", project / "made", "--version", "1"],
        *(["bump", "odd-app", "2"], ["develop", "odd-app"], ["run", "--", "true"]),
    ]
    for words in commands:
        store(*words, cwd=project)
    assert store("run", "--", "sh", "-c", "cat $ODD_APP_ROOT/share/*", cwd=project).stdout == "text"


@pytest.mark.large
def test_conda_packages_are_locked_and_fetched_from_such_a_directory(empty_store, tmp_path):
    toml = 'bare = true\nimport = { registry = "conda", packages = ["tzdata"] }'
    empty_store.recipe("zones", toml=toml)
    (tmp_path / ODD).mkdir()
    empty_store("lock", "zones", cwd=tmp_path / ODD)
    assert os.path.isfile(empty_store("fetch", "zones", cwd=tmp_path / ODD).stdout.strip())
