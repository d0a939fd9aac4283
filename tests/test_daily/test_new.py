import codecs
import hashlib
import tomllib

import pytest

from derivations.errors import Error
from store import api
from tests.support.archives import tar_of
from tests.support.driver import output_of, write_files
from tests.test_imports.registries import add_wheel

MAKEFILE = "all:\n\t$(CC) main.c -o hi\ninstall:\n\tinstall -D hi $(PREFIX)/bin/hi\n"


def release(version):
    main = f'#include <stdio.h>\nint main(void) {{ puts("hi {version}"); }}\n'
    return {"Makefile": MAKEFILE, "main.c": main}


def packed(top, files):
    return tar_of({f"{top}/{name}": text for name, text in files.items()}, "gz")


def add_sdist(web, project, file, files):
    web.files[f"/files/{file}"] = data = packed(file.removesuffix(".tar.gz"), files)
    link = f'<a href="../files/{file}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a>'
    web.files[f"/{project}/"] = web.files.get(f"/{project}/", b"") + link.encode()


def table_of(store, name):
    return tomllib.loads((store.recipes / f"{name}.toml").read_text())


def test_an_archive_gets_a_recipe_that_builds_and_can_be_bumped(store, project, web):
    for version in ("1.2.0", "1.3.0"):
        web.files[f"/{version[:3]}/hi-{version}.tar.gz"] = packed("hi", release(version))
    store("new", f"{web.url}/1.2/hi-1.2.0.tar.gz")
    assert store("run", "--", "hi").stdout == "hi 1.2.0\n"
    assert "store bump hi" in store("new", f"{web.url}/1.3/hi-1.3.0.tar.gz", code=2).stderr
    before = (store.recipes / "hi.toml").read_bytes()
    assert "404" in store("bump", "hi", "1.4.0", code=1).stderr
    assert (store.recipes / "hi.toml").read_bytes() == before
    store("bump", "hi", "1.3.0")
    assert store("run", "--", "hi").stdout == "hi 1.3.0\n"


def test_a_git_address_gives_its_newest_release(store, project):
    def git(*words):
        return output_of("git", "-c", "user.name=a", "-c", "user.email=a@b", *words, cwd=top)

    commits = {}
    for version, tag in (("1.9", "hi-1_9"), ("1.10", "v1.10"), ("2.0rc1", "v2.0rc1")):
        top = write_files(project / "hi.git", release(version))
        git("init", "-q"), git("add", "."), git("commit", "-qm", version)
        git("tag", "-am", version, tag)
        commits[version] = git("rev-parse", "HEAD")
    store("new", f"file://{top}")
    table = table_of(store, "hi")
    assert (table["version"], table["source"][0]["commit"]) == ("1.10", commits["1.10"])
    store("bump", "hi", "1.9")
    assert table_of(store, "hi")["source"][0]["commit"] == commits["1.9"]
    assert "no tag" in store("bump", "hi", "3", code=2).stderr


def test_a_directory_that_holds_the_project_does_not_take_it_as_source(store, project):
    top = write_files(project / "app", release("here"))
    store("init", cwd=top), store("new", ".", cwd=top)
    first = store("realise", cwd=top).stdout
    assert (top / "store.lock").exists()
    assert store("path", cwd=top).stdout == first


def test_a_pypi_name_gets_its_requirements(store, project, web):
    store.settings.write_text(f'registries.pypi = ["{web.url}"]')
    add_wheel(web, "needed", "1.0", {"needed.py": ""})
    info = "Name: Top.Pkg\nVersion: {}\nRequires-Dist: needed>=1\nRequires-Dist: py3x; extra=='a'\n"
    for version, file in (("1.0", "Top.Pkg-1.0"), ("1.1", "top_pkg-1.1"), ("2rc1", "top_pkg-2rc1")):
        files = {"PKG-INFO": info.format(version), "setup.py": ""}
        add_sdist(web, "top-pkg", f"{file}.tar.gz", files)
    assert "1.1" in store("new", "top-pkg==3", code=2).stderr
    store("new", "top-pkg<1.1")
    assert table_of(store, "py3-top-pkg")["requires"] == ["py3-top-pkg-pins"]
    assert table_of(store, "py3-top-pkg-pins")["import"]["packages"] == ["needed>=1"]
    store("bump", "py3-top-pkg", "1.1")
    assert table_of(store, "py3-top-pkg")["source"][0]["pypi"] == "top-pkg/top_pkg-{version}.tar.gz"
    store("fetch", "py3-top-pkg-pins")


@pytest.mark.parametrize(("lowest", "is_met"), [("3.8", True), ("3.13", False)])
def test_a_bound_on_python_is_compared_with_the_projects_python(store, project, lowest, is_met):
    start = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\n"
    text = f"{start}find_package(Python {lowest} REQUIRED)"
    write_files(project / "app", {"CMakeLists.txt": text})
    assert ("has no such version" not in store("new", "app").stderr) == is_met
    assert table_of(store, "app")["build-requires"] == ["python3"]
    store("path", "app")


@pytest.mark.parametrize("line", ['project = "app"', "build-system = 1", "tool = []"])
def test_a_pyproject_with_a_value_in_place_of_a_table_is_refused(store, project, line):
    write_files(project / "app", {"setup.py": "", "pyproject.toml": line})
    assert "app/pyproject.toml:1" in store("new", "app", code=2).stderr


LAYOUT = """\
# Ours. 1.0 was the first.
name    = "lib"
version = '1.0'   # moved by hand before

source = [
    {{ url = "{url}/lib-{{version}}.tar.gz", sha256 = "{0}" }},  # the code
    {{ url = "{url}/data-7.tar.gz", sha256 = "{1}", into = "data" }},
]

[build]
script = '''
echo 1.0
'''

[[case]]
when.platform = "el8_*"
source = [{{ url = "{url}/more_1_0.tar.gz", sha256 = "{2}" }}]
"""


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
    ],
)
def test_bump_changes_only_versions_and_checksums(store, web, saved):
    web.files |= {"/lib-1.1.tar.gz": b"lib", "/more_1_1.tar.gz": b"more"}
    (file := store.recipes / "lib.toml").write_bytes(
        saved(LAYOUT.format("0" * 64, "1" * 64, "2" * 64, url=web.url))
    )
    with store.context() as context:
        api.bump(context, "lib", "1.1")
    lib, more = (hashlib.sha256(data).hexdigest() for data in (b"lib", b"more"))
    wanted = LAYOUT.format(lib, "1" * 64, more, url=web.url)
    assert file.read_bytes() == saved(wanted.replace("'1.0'", "'1.1'").replace("1_0", "1_1"))


@pytest.mark.parametrize("music", ["0.4.0", "0.4.1"], ids=["stays", "is named"])
def test_bump_names_a_source_that_has_the_version_by_chance(store, web, music):
    web.files |= {"/game-0.4.1.tar.gz": b"game", f"/music-{music}.tar.gz": b"music"}
    sources = "".join(
        f'[[source]]\nurl = "{web.url}/{name}-0.4.0.tar.gz"\nsha256 = "{"0" * 64}"\n'
        for name in ("music", "game")
    )
    head = 'name = "game"\nversion = "0.4.0"\nbuild.script = "true"\n'
    (store.recipes / "game.toml").write_text(head + sources)
    with store.context() as context:
        (note,) = api.bump(context, "game", "0.4.1").notes
    assert note.startswith(f"the source {web.url}/music-0.4.0.tar.gz ")
    files = [source["url"].rpartition("/")[2] for source in table_of(store, "game")["source"]]
    assert files == [f"music-{music}.tar.gz", "game-0.4.1.tar.gz"]


def test_bump_adds_a_table_where_each_version_has_one(store, web):
    web.files["/lib-2.0.tar.gz"] = b"two"
    source = f'source = [{{ url = "{web.url}/lib-{{version}}.tar.gz", sha256 = "{"0" * 64}" }}]'
    text = f'name = "lib"\nversion = "1.0"\nbuild.script = "true"\n\n[versions."1.0"]\n{source}\n'
    (store.recipes / "lib.toml").write_text(text)
    with store.context() as context:
        api.bump(context, "lib", "2.0")
        file = context.catalogue.recipe("lib")
    sums = {version: recipe.source[0].sha256 for version, recipe in file.versions.items()}
    assert (file.default, sums) == (
        "2.0",
        {"1.0": "0" * 64, "2.0": hashlib.sha256(b"two").hexdigest()},
    )


@pytest.mark.parametrize(
    "layout",
    [
        'source = [{{ url = "{}", sha256 = "{}" }}]\nbuild.script = "true"\n',
        '[[source]]\nurl = "{}"\nsha256 = "{}"\n\n[build]\nscript = "true"\n',
        'build.script = "true"\n[[source]]\nurl = "{}"\nsha256 = "{}"\n[versions."0.9"]\n',
    ],
)
def test_bump_adds_a_version_and_leaves_the_id_of_the_default(store, web, layout):
    web.files |= {"/lib-2.0.tar.gz": b"two", "/lib-3.0.tar.gz": b"three"}
    source = layout.format(f"{web.url}/lib-{{version}}.tar.gz", "0" * 64)
    (store.recipes / "lib.toml").write_text(f'name = "lib"\nversion = "1.0"\n{source}')
    before = store("path", "lib").stdout
    for version in ("2.0", "3.0"):
        store("bump", "lib", version, "--add")
    assert store("path", "lib").stdout == before
    with store.context() as context:
        (added,) = context.catalogue.recipe("lib").versions["2.0"].source
    assert added.sha256 == hashlib.sha256(b"two").hexdigest()
    assert "has 2.0 already" in store("bump", "lib", "2.0", "--add", code=2).stderr


def test_bump_refuses_what_would_keep_the_old_source(store):
    toml = f'source = [{{ url = "http://127.0.0.1/latest.tar.gz", sha256 = "{"0" * 64}" }}]'
    store.recipe("fixed", "true", toml=toml)
    for name, reason in (("fixed", "bad-source"), ("make", "built-in"), ("no", "unknown-recipe")):
        with store.context() as context, pytest.raises(Error) as raised:
            api.bump(context, name, "2.0")
        assert raised.value.reason == reason
