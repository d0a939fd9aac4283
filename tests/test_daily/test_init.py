import tomllib

import pytest

from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.project import read_project
from store import api
from tests.support.driver import write_files
from tests.test_imports.registries import add_wheel

REQUIREMENTS = """\
# ours
--extra-index-url https://me:hunter2@example.org/simple
rich[jupyter]>=14 ; python_version >= "3.9"  # why
six==1.16.0 \\
    --hash=sha256:00 \\
    --hash=sha256:11
-r more/base.txt
-c bounds.txt
-e .
fork @ git+https://me:hunter2@example.org/fork
./wheels/a-1-py3-none-any.whl
"""
ENVIRONMENT = """\
name: work
channels: [conda-forge, bioconda]
dependencies:
  - python=3.10
  - numpy=2.1
  - zstd=1.5.6=ha6fb4c9_0
  - conda-forge::scipy >=1.14
  - bioconda::samtools
  - pip
  - pip:
      - rich==14.0.0
      - git+https://example.org/fork
variables:
  LEVEL: 3.10
"""


def start(store, folder, name, files):
    write_files(folder, files)
    with store.context() as context:
        notes = api.init(context, str(folder), pins=str(folder / name)).notes
    project = read_project(str(folder))
    catalogue = Catalogue(project.recipes, project)
    recipes = {path.stem: catalogue.recipe(path.stem) for path in folder.glob("recipes/*.toml")}
    return project, {name: file.versions["1"] for name, file in recipes.items()}, notes


@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")]
)
def test_a_requirements_file_is_carried_over_and_the_rest_is_named(store, tmp_path, saved):
    files = {"r.txt": saved(REQUIREMENTS), "more/base.txt": "attrs", "bounds.txt": "idna<4\n"}
    project, recipes, notes = start(store, tmp_path, "r.txt", files)
    assert project.packages == ("pins",)
    pins = recipes["pins"].imports
    assert pins.packages == ('rich[jupyter]>=14 ; python_version >= "3.9"', "six==1.16.0", "attrs")
    assert pins.prefer == ("idna<4",)
    wanted = ["2: --extra-index-url", "4: --hash", "9: an editable", "10: fork by", "11: a package"]
    assert all(f"r.txt:{text}" in note for text, note in zip(wanted, notes, strict=True))
    assert "hunter2" not in str(notes)


def test_an_environment_file_is_carried_over_and_the_rest_is_named(store, tmp_path):
    project, recipes, notes = start(store, tmp_path, "e.yml", {"e.yml": ENVIRONMENT})
    conda, pins = recipes["conda-pins"], recipes["pins"]
    assert conda.imports.packages == ("numpy=2.1", "zstd==1.5.6", "scipy>=1.14", "samtools")
    assert (conda.requires, conda.environment) == (("python3",), {"LEVEL": "3.10"})
    assert (pins.requires, pins.imports.packages) == (("conda-pins",), ("rich==14.0.0",))
    assert project.packages == ("pins",)
    wanted = ["channel bioconda", "python=3.10", "of samtools", "item 2 under pip", "of zstd"]
    assert all(text in note for text, note in zip(wanted, notes, strict=True))


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("r.txt", "six\nnumpy=2.1=py312\n", "r.txt:2"),
        ("r.txt", "# nothing yet\n", "names no package"),
        ("r.txt", "-r r.txt", "includes itself"),
        ("r.txt", "-r gone.txt", "gone.txt"),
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
    assert tomllib.loads((top / "store.toml").read_text())["packages"] == ["pins"]
