"""Commands to interrupt that change a project. They are written like those in `scenarios.py`.

The project's Python is a few plain files, since each link of a real one's view would be a step.
"""

import hashlib
import os
import time
import types
from pathlib import Path

from store.base.disk import remove_tree
from store.base.safe_user_file_edits import change_files
from tests.support.archives import tar_of
from tests.support.driver import write_files
from tests.test_faults.scenarios import Scene, import_of, run, verify, verify_area
from tests.test_imports.registries import add_wheel

SITE_PACKAGES = "lib/python3.12/site-packages"


def _project(tables, packages="[]"):
    """A project in a git checkout. The index has `alpha` 1 and 2, which need `beta`."""
    index = types.SimpleNamespace(files={})
    for version in "12":
        add_wheel(index, "alpha", version, {"alpha.txt": version}, ["beta"])
    add_wheel(index, "beta", "1", {"beta.txt": "1"})
    pages = {name + "index.html" * name.endswith("/"): data for name, data in index.files.items()}
    write_files("index", {name[1:]: data for name, data in pages.items()})
    import_of("python3", {f"{SITE_PACKAGES}/README": ""}, version="3.12")
    import_of("shell", {"share/shell": ""})
    top = Path.cwd().as_uri()
    registries = f'registries = {{ conda = ["{top}/channel"], pypi = ["{top}/index"] }}'
    write_files(".", {"settings.toml": f"jobs = 1\n{registries}", ".git/HEAD": ""})
    _write_project(tables, packages)


def _write_project(tables, packages="[]"):
    head = f'name = "work"\nrecipes = ["recipes"]\npackages = {packages}\n'
    write_files(".", {"store.toml": head + tables})


def _installed(name):
    file = Path(".store-env", SITE_PACKAGES, f"{name}.txt")
    return file.read_text() if file.exists() else None


def _whole_or_as_before(*files):
    """Return a check that each of `files` has its present bytes, or those of a finished command."""

    def contents():
        return [Path(file).read_bytes() if os.path.exists(file) else None for file in files]

    before, after = contents(), []

    def check():
        # The first call follows a command that had no fault.
        after[:] = after or contents()
        for file, now, *allowed in zip(files, contents(), before, after, strict=True):
            assert now in allowed, f"{file} holds {now}"

    return check


def _edit_in(directory):
    """The empty lock of a killed edit goes with the next edit in its directory."""
    change_files({f"{directory}/absent": lambda _: None})


def _use_the_store():
    """The directory of a killed command goes with the next command that works in the store."""
    run("realise", "shell")


def lock():
    """One pin moves, so the solver's notes are both read and written."""
    _project('[pypi]\nalpha = "==1"')
    run("lock")
    _write_project('[pypi]\nalpha = "==2"')
    _use_the_store()

    def again():
        run("lock")
        _use_the_store()

    return Scene(["lock"], _whole_or_as_before(*Path("locks").iterdir()), again)


def install():
    """A pin changes. Its solution is known already, as `lock` has the solver's steps."""
    _project('[pypi]\nalpha = "==1"')
    run("install")
    for bound in ("==2", ">=2"):
        _write_project(f'[pypi]\nalpha = "{bound}"')
        run("lock")
    files = _whole_or_as_before("store.toml", *Path("locks").iterdir())

    def check():
        verify()
        files()
        assert _installed("alpha") in ("1", "2") and _installed("beta") == "1"

    def again():
        run(*command)
        _edit_in("locks")

    command = ["install", "alpha==2"]
    return Scene(command, check, again, lambda: _installed("alpha") == "2")


def uninstall():
    _project('[pypi]\nalpha = "==1"\nbeta = "*"')
    run("install")
    # So that the solution is known.
    kept = {file: file.read_bytes() for file in (Path("store.toml"), *Path("locks").iterdir())}
    _write_project('[pypi]\nbeta = "*"')
    run("lock")
    write_files(".", kept)
    files = _whole_or_as_before(*kept)

    def check():
        verify()
        files()
        assert _installed("beta") == "1"

    def again():
        run(*(command if "alpha" in Path("store.toml").read_text() else ["install"]))
        _edit_in("locks")

    command = ["uninstall", "alpha"]
    return Scene(command, check, again, lambda: not _installed("alpha"))


def activate():
    """The project gets its first `.store-env`, which git must ignore and gc must respect."""
    _project("", '["python3"]')
    run("realise", "python3", "shell")
    remove_tree(".store-env")

    def check():
        verify()
        if os.path.lexists(".store-env"):
            assert os.path.exists(".store-env") and os.path.exists(".git/info/exclude")
            assert ".store-env" in run("root", "list")

    return Scene(["activate"], check, result=lambda: os.path.exists(".store-env"))


def repeat():
    """`store run` finds that its record is stale, since the scene is a copy, and writes another."""
    _project("", '["word"]')
    recipe = 'name = "word"\nversion = "1"\nbare = true\nenvironment.WORD = "said"'
    write_files("recipes", {"word.toml": recipe})
    command = ["run", "--", "sh", "-c", 'test "$WORD" = said']
    while not list(Path("store").glob(".store/runs/*")):
        run(*command)
    # A run that reads a file which has just changed leaves no record.
    return Scene(command, verify, before=lambda: time.sleep(0.06))


def replace():
    """`top` is linked to another `low`."""
    _project("", '["top"]')
    for name in ("low", "low-fixed"):
        import_of(name, {"share/low": name}, package="low")
    import_of("top", {"share/top": ""}, more='requires = ["low"]')
    run("realise", "top", "low-fixed")
    _write_project('[replace]\nlow = "low-fixed"', '["top"]')
    replaced = Path(".store-env/share/low")
    return Scene(["realise"], verify, result=lambda: replaced.read_text() == "low-fixed")


def publish_pins():
    """The view links to one that lies under the pins, and which an earlier release has written."""
    _project('[pypi]\nalpha = "==1"')
    run("install")
    run(*(command := ["publish", "--to", "out", "--view", "now"]))
    run("install", "alpha==2")

    def check():
        verify_area()
        assert Path("out/views/now/.store/cpu", SITE_PACKAGES, "alpha.txt").read_text() in "12"

    return Scene(command, check)


def migrate():
    _project("", '["pins"]')
    request = 'import = { registry = "pypi", packages = ["alpha"] }'
    recipe = f'name = "pins"\nversion = "1"\nrequires = ["python3"]\n{request}'
    write_files("recipes", {"pins.toml": recipe})
    run("lock")
    return Scene(["migrate"], _whole_or_as_before("store.toml"), result=lambda: run("path"))


def _source(version):
    data = tar_of({"app/file": version, "app/sub/other": ""}, "bz2")
    write_files("channel", {f"app-{version}.tar.bz2": data})
    return hashlib.sha256(data).hexdigest()


def _built_from_source():
    _project("", '["app"]')
    url = f"{Path.cwd().as_uri()}/channel/app-{{version}}.tar.bz2"
    source = f'[[source]]\nurl = "{url}"\nsha256 = "{_source("1.1")}"'
    recipe = f'name = "app"\nversion = "1.1"\nbuild.script = "true"\n{source}'
    write_files("recipes", {"app.toml": recipe})
    _use_the_store()


def bump():
    _built_from_source()
    digest = _source("1.2")

    def has_ended():
        return digest in Path("recipes/app.toml").read_text()

    def again():
        if not has_ended():
            run(*command)
        _edit_in("recipes")
        _use_the_store()

    command = ["bump", "app", "1.2"]
    return Scene(command, _whole_or_as_before("recipes/app.toml"), again, has_ended)


def develop():
    _built_from_source()
    files = _whole_or_as_before("store.toml", "checkouts/app/file", "checkouts/app/sub/other")

    def check():
        files()
        assert os.path.exists("checkouts/app") == os.path.exists("checkouts/app/sub/other")

    def again():
        run("develop", "app")
        _use_the_store()

    return Scene(["develop", "app"], check, again)


def fetch():
    _built_from_source()
    download = Path("downloads/downloads", _source("1.1"))
    return Scene(["fetch", "app"], _whole_or_as_before(download), result=download.exists)
