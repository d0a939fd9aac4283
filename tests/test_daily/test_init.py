import contextlib
import tomllib

import pytest

from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.recipes.project import read_project
from store import api
from tests.support.driver import write_files
from tests.test_imports.registries import add_wheel

REQUIREMENTS = f"""\
# ours
--trusted-host me:hunter2@example.org
rich[jupyter]>=14 ; python_version >= "3.9"  # why
six==1.16.0 \\
    --hash=sha256:{"0" * 64} \\
    --hash sha256:{"A" * 64}
-r\tmore/base.txt
-c bounds.txt
-e .
"""
ENVIRONMENT = """\
name: work
channels: [conda-forge, defaults]
dependencies:
  - python=3.10
  - numpy=2.1
  - blas=2.120=mkl
  - conda-forge::scipy >=1.14
  - pip
  - pip:
      - rich==14.0.0
      - --pre
variables:
  LEVEL: 3.10
"""


def start(store, folder, name, files):
    write_files(folder, files)
    with store.context() as context, contextlib.chdir(folder):
        notes = api.init(context, str(folder), pins=str(folder / name)).notes
    project = read_project(str(folder))
    catalogue = Catalogue(project.recipes, project)
    files = {name: catalogue.recipe(name) for name in project.packages}
    return project, {name: file.versions[file.default] for name, file in files.items()}, notes


@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")]
)
def test_a_requirements_file_is_carried_over_and_the_rest_is_named(store, tmp_path, saved):
    files = {"r.txt": saved(REQUIREMENTS), "more/base.txt": "attrs", "bounds.txt": "idna<4\n"}
    files["setup.cfg"] = "[metadata]\nname = ours"
    project, recipes, notes = start(store, tmp_path, "r.txt", files)
    assert project.packages == ("pins",)
    pins = recipes["pins"].imports
    rich = "rich[jupyter]>=14 ; python_version >= '3.9'"
    assert pins.packages == (rich, "six==1.16.0", "attrs", "ours")
    assert pins.prefer == ("idna<4",)
    assert pins.hashes == {"six": ("0" * 64, "a" * 64)}
    assert project.pins["ours"].editable
    assert len(notes) == 1 and "r.txt:2: --trusted-host" in notes[0]
    assert "hunter2" not in str(notes)


def test_an_environment_file_is_carried_over_and_the_rest_is_named(store, web, tmp_path):
    store.settings.write_text(f'registries.conda = ["{web.url}"]')
    project, recipes, notes = start(store, tmp_path, "e.yml", {"e.yml": ENVIRONMENT})
    conda, pins = recipes["conda-pins"], recipes["pins"]
    assert conda.imports.packages == ("numpy=2.1", "blas=2.120=mkl", "scipy >=1.14", "pip")
    assert (conda.requires, conda.environment) == (("python3",), {"LEVEL": "3.10"})
    assert (pins.requires, pins.imports.packages) == (("python3", "conda-pins"), ("rich==14.0.0",))
    assert project.packages == ("conda-pins", "pins")
    assert project.python == "3.10"
    wanted = ["channel defaults", "item 2 under pip"]
    assert all(text in note for text, note in zip(wanted, notes, strict=True))


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("r.txt", "six\nnumpy=2.1=py312\n", "r.txt:2"),
        ("r.txt", "# nothing yet\n", "names no package"),
        ("r.txt", "-r r.txt", "includes itself"),
        ("r.txt", "-r gone.txt", "gone.txt"),
        ("r.txt", "six\n--no-such-option", "r.txt:2: pip would not"),
        ("r.txt", "six\n--no", "r.txt:2: pip would not"),
        ("r.txt", "six==1 --hash=md5:00", "no --hash of six is a SHA-256"),
        ("r.txt", "six==1\n--hash=sha256:00", "belongs to no requirement"),
        ("r.txt", "--require-hashes\nsix==1", "no requirement has a --hash"),
        ("e.yml", "dependencies:\n\t- six", "e.yml:2"),
        ("e.yml", "dependencies: six", "not a list"),
        ("e.yml", "six==1", "no dependencies"),
    ],
)
def test_a_bad_file_writes_nothing(store, tmp_path, name, text, said):
    with pytest.raises(InputError, match=said):
        start(store, tmp_path, name, {name: text})
    assert not (tmp_path / "store.toml").exists()


def test_the_pins_lock_and_run_and_a_second_init_is_refused(store, web, tmp_path):
    add_wheel(web, "brought", "1.0", {"brought.py": "print('brought along')"})
    store.settings.write_text(f'registries.pypi = ["{web.url}"]')
    top = write_files(tmp_path / "stack", {"requirements.txt": "brought==1.0\n"})
    store("init", "--from", "requirements.txt", cwd=top)
    store("lock", cwd=top)
    assert store("run", "--", "python3", "-m", "brought", cwd=top).stdout == "brought along\n"
    assert "is there already" in store("init", cwd=top, code=2).stderr
    assert tomllib.loads((top / "store.toml").read_text())["pypi"] == {"brought": "==1.0"}


def test_a_file_that_a_constraints_file_requires_gives_requirements(store, tmp_path):
    files = {"r.txt": "-c c.txt", "c.txt": "idna<4\n-r more.txt", "more.txt": "six\n-c last.txt"}
    pins = start(store, tmp_path, "r.txt", files | {"last.txt": "attrs<9"})[1]["pins"].imports
    assert (pins.packages, pins.prefer) == (("six",), ("idna<4", "attrs<9"))


def test_files_may_be_nested_to_any_depth_and_included_many_times(store, tmp_path):
    files = {f"{n}.txt": f"-r {n + 1}.txt\n-r {n + 1}.txt" for n in range(1200)}
    pins = start(store, tmp_path, "0.txt", files | {"1200.txt": "six"})[1]["pins"].imports
    assert pins.packages == ("six",)
