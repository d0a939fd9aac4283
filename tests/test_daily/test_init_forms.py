"""`store init --from` on each form that pip, conda, uv and pixi take."""

import json
import os
import re
import tomllib

import pytest

from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.recipes.project import read_project
from store import api
from tests.support.driver import write_files
from tests.support.routes import with_login
from tests.test_fetch.test_git import git
from tests.test_imports.registries import add_conda, add_wheel

OURS = '[project]\nname = "ours"\nversion = "1"\n'
GIT = "https://example.org/a/tool.git"


@pytest.fixture
def start(web, tmp_path, monkeypatch):
    """Runs `init` on the first file. Returns store.toml, with conda's recipe and the notes."""
    monkeypatch.chdir(top := write_files(tmp_path / "top", {"README": ""}))
    settings = api.Settings(
        root=f"{tmp_path}/root",
        cache=f"{tmp_path}/cache",
        registries={"pypi": (web.url,), "conda": (web.url,)},
        channels={"known": f"{web.url}/known"},
    )

    def start(files, *parts):
        write_files(top, files)
        with api.Context(settings) as context:
            notes = api.init(context, pins=next(iter(files)), parts=parts).notes
        project = read_project(str(top))
        made = tomllib.loads((top / "store.toml").read_text()) | {"notes": "\n".join(notes)}
        if "conda-pins" in project.packages:
            Catalogue(project.recipes, project).recipe("conda-pins")
            made["conda"] = tomllib.loads((top / "recipes/conda-pins.toml").read_text())
        return made

    return start


def test_variables_and_tabs_are_read_as_pip_reads_them(start, monkeypatch):
    monkeypatch.setenv("V", "1.5")
    monkeypatch.setenv("DIR", "shared")
    files = {"r.txt": "alpha==${V}\n-r ${DIR}/common.txt\n-r\tmore.txt"}
    made = start(files | {"shared/common.txt": "beta", "more.txt": "gamma"})
    assert (made["pypi"], made["notes"]) == ({"alpha": "==1.5", "beta": "*", "gamma": "*"}, "")


def test_included_files_may_lie_on_a_server(start, web):
    web.files["/a/base.txt"] = b"alpha\n--pre\n-c ../bounds.txt"
    web.files["/bounds.txt"] = b"beta<2"
    web.files["/nosy.txt"] = b"-r ${HOME}/more.txt"
    with pytest.raises(InputError, match=r"nosy.txt:1: a downloaded file may not read"):
        start({"r.txt": f"-r {web.url}/nosy.txt"})
    made = start({"r.txt": f"-r {with_login(web.url, 'me:hunter2')}/a/base.txt"})
    assert (made["pypi"], made["pypi-options"]) == ({"alpha": "*"}, {"prefer": ["beta<2"]})
    assert "base.txt:2: --pre" in made["notes"] and "hunter2" not in made["notes"]


def test_addresses_and_paths_become_pins(start):
    lines = [
        f"tool[cli] @ git+{GIT}@v1#subdirectory=python ; os_name == 'posix'",
        "-e git+https://example.org/b.git@main#egg=named",
        "git+ssh://git@example.org/team/guessed.git",
        f"https://example.org/blob_x-1.0-py3-none-any.whl#sha256={'0' * 64}",
        "https://example.org/team/zipped/archive/refs/heads/main.zip",
        "wheels/local-2-py3-none-any.whl",
        "-e .[fast]",
        "./sub --config-settings mode=quick",
        "--no-binary :all:\n--no-binary :none:,lxml,pyyaml",
    ]
    files = {"r.txt": "\n".join(lines), "wheels/local-2-py3-none-any.whl": ""}
    made = start(files | {"pyproject.toml": OURS, "sub/setup.cfg": "[metadata]\nname = Sub.Part"})
    tool = {"extras": ["cli"], "marker": "os_name == 'posix'", "subdirectory": "python"}
    assert made["pypi"] == {
        "tool": {"git": GIT, "rev": "v1", **tool},
        "named": {"git": "https://example.org/b.git", "rev": "main"},
        "guessed": {"git": "ssh://git@example.org/team/guessed.git"},
        "blob-x": {"url": lines[3].partition("#")[0], "sha256": "0" * 64},
        "zipped": {"url": lines[4]},
        "local": {"path": lines[5]},
        "ours": {"path": ".", "editable": True, "extras": ["fast"]},
        "sub-part": {"path": "sub", "build": {"args": ["mode=quick"]}},
    }
    assert made["pypi-options"] == {"no-binary": ["lxml", "pyyaml"]}
    assert all(text in made["notes"] for text in ("editing named", "called guessed"))


@pytest.mark.parametrize(
    ("text", "packages", "said"),
    [
        ("torch>=2\nnumpy\ntriton", ["py3-torch"], "py3-torch-cuda or py3-torch-rocm"),
        ("torch==2.11.0", ["py3-torch@2.11.0"], "for the CPU"),
        ("torchvision\ntorch\ntorch-sparse", ["py3-torch"], "py3-torch-cuda or py3-torch-rocm"),
        ("torch==2.11.0\ntorch-scatter", ["py3-torch@2.11.0"], "for the CPU"),
        ("torch==2.11.0\ntorchvision", ["py3-torch@2.11.0"], "recipe brings torch 2.13.0"),
        ("torch==2.1.0\ntorchvision", [], "needs the catalogue's torch"),
        ("torch==2.1.0", [], "that recipe has 2.13.0, 2.11.0"),
        ("torch\nnumpy<2", [], "r.txt:2 asks for numpy<2"),
        (f"torch==2.13.0 --hash=sha256:{'0' * 64}", [], "the file says where torch comes from"),
    ],
)
def test_torch_is_the_catalogues_where_that_fits(start, text, packages, said):
    made = start({"r.txt": text})
    assert made["packages"] == packages and "torch" in made["pypi"] and said in made["notes"]
    assert "py3-torch-scatter, because" not in made["notes"]


def test_an_extension_alone_gives_the_project_its_torch(start):
    made = start({"r.txt": "torchvision"})
    assert (made["packages"], made["pypi"]) == (["py3-torch"], {"torchvision": "*"})


@pytest.mark.parametrize("name", ["torch", "torchvision"])
def test_a_bound_that_rules_out_the_catalogues_torch_is_named_with_the_way_out(start, name):
    notes = start({"r.txt": f"{name}\nnumpy<2.1"})["notes"]
    assert "does not get the catalogue's py3-torch, because that recipe brings numpy" in notes
    assert "r.txt:2 asks for numpy<2.1" in notes and "gigabytes" in notes
    assert re.search(r"allow numpy \S+ under \[pypi\], and add py3-torch to `packages`", notes)


def test_conda_packages_stand_on_the_extensions_too(start):
    made = start({"e.yml": "dependencies: ['tool[execute]!=6', pip: [torchvision]]"})
    assert made["packages"] == ["py3-torch", "conda-pins"]
    assert made["conda"]["requires"] == ["python3", "py3-torch", "py3-torchvision"]
    assert made["conda"]["import"]["packages"] == ["tool!=6", "pip"]


def test_locking_over_a_gpu_recipe_reads_only_metadata(store, web, tmp_path):
    info = "lib/python3.12/site-packages/tensors-2.0.dist-info/METADATA"
    files = {info: "Name: tensors\nVersion: 2.0\n", "lib/big": os.urandom(3 << 20)}
    add_conda(web, "pytensors", "2.0", files, build="py312_0")
    add_wheel(web, "tensors", "2.0", {}, tag="cp312-cp312-manylinux_2_28_x86_64")
    add_wheel(web, "model", "1.0", {}, ["tensors>=2"])
    store.settings.write_text(f'registries = {{ pypi = ["{web.url}"], conda = ["{web.url}"] }}')
    imports = 'import = { registry = "conda", packages = ["pytensors"] }'
    for name, backend in (("py3-tensors", "cpu"), ("py3-tensors-cuda", "cuda")):
        store.recipe(name, toml=f'backend.name = "{backend}"\n{imports}')
    store("lock", "py3-tensors")
    top = write_files(tmp_path / "direct", {"r.txt": "tensors\nmodel"})
    assert "py3-tensors-cuda" in store("init", "--from", "r.txt", cwd=top).stderr
    store("lock", cwd=top)
    lock = json.loads(next(top.glob("locks/pins-*")).read_text())
    assert [[pin["name"] for pin in lock[key]] for key in ("packages", "held")] == [
        ["model"],
        ["tensors"],
    ]
    assert not [path for path, sent in web.requests if "tensors-" in path and "Range" not in sent]
    top = write_files(tmp_path / "indirect", {"r.txt": "model"})
    store("init", "--from", "r.txt", cwd=top)
    assert "add py3-tensors to `packages`" in store("lock", cwd=top).stderr


def test_an_exported_environment_keeps_its_python_and_channels(start):
    text = """
channels: [conda-forge, bioconda, nodefaults]
dependencies:
  - python=3.11.4=h1_cpython
  - openssl=3.0.0=h2_0
  - samtools=1.20
  - lab/label/dev::tool
  - other[channel=lab, version='>=1']
  - sel(linux): strace
  - sel(win): pywin32
  - pip:
    - setuptools==60.0
"""
    made = start({"e.yml": text})
    packages = ["samtools=1.20", "lab-label-dev::tool", "lab::other[version='>=1']", "strace"]
    packages.append("pip")
    assert made["python"] == "3.11" and made["conda"]["import"]["packages"] == packages
    assert made["conda"]["import"]["channels"] == ["conda-forge", "bioconda"]
    wanted = ("exact release", "openssl=3.0.0", "setuptools==60.0", '"bioconda" =', '"lab" =')
    assert all(text in made["notes"] for text in wanted)


@pytest.mark.parametrize("names", [":all:", "setuptools"])
def test_a_package_that_comes_with_python_is_kept_if_it_is_built_from_source(start, names):
    made = start({"r.txt": f"--no-binary {names}\nsetuptools==60.0\ntorch"})
    assert made["pypi"]["setuptools"] == "==60.0" and "setuptools" not in made["notes"]
    assert ("py3-torch" in made["packages"]) == (names == "setuptools")


def test_the_warning_says_how_to_keep_a_package_that_comes_with_python(start):
    made = start({"r.txt": "--no-binary six\nsetuptools==60.0\nsix"})
    assert "setuptools" not in made["pypi"]
    assert 'add setuptools = { version = "==60.0", no-binary = true }' in made["notes"]


@pytest.mark.parametrize(
    ("package", "requires", "more"), [("module", ["python3"], ["pip"]), ("tool", None, [])]
)
def test_conda_packages_stand_on_python_only_if_they_need_it(start, web, package, requires, more):
    add_conda(web, "python", "3.12.0", {})
    add_conda(web, "module", "1", {}, ["python"])
    add_conda(web, "tool", "1", {})
    made = start({"e.yml": f"dependencies: [{package}]"})
    assert made["conda"].get("requires") == requires and not made["notes"]
    assert made["conda"]["import"]["packages"] == [package, *more]


@pytest.mark.parametrize(
    ("packages", "python", "locked", "said"),
    [
        ("plain", None, {"libz": "2", "plain": "1"}, ""),
        ("old", "3.11", {"python": "3.11.0", "libz": "2"}, "cannot be solved for 3.12"),
        ("python=3.11, picky", "3.11", {"python": "3.11.0", "libz": "1"}, "other versions of libz"),
        ("old, setuptools<70", "3.11", {"setuptools": "60"}, "other versions of setuptools"),
    ],
)
def test_python_is_fitted_to_the_conda_packages(
    store, web, tmp_path, packages, python, locked, said
):
    for text in ("python 3.12.0 libz", "python 3.11.0 libz", "libz 1", "libz 2", "pip 1"):
        name, version, *depends = text.split()
        add_conda(web, name, version, {}, depends)
    for version in ("60", "80"):
        add_conda(web, "setuptools", version, {})
    add_conda(web, "old", "1", {}, ["python <3.12"])
    add_conda(web, "picky", "1", {}, ["python", "libz <2"])
    add_conda(web, "plain", "1", {}, ["python", "libz"])
    store.settings.write_text(f'registries.conda = ["{web.url}"]')
    top = write_files(tmp_path / "top", {"e.yml": f"dependencies: [{packages}]"})
    notes = store("init", "--from", "e.yml", cwd=top).stderr
    assert said in notes and "not carried over" not in notes and "solved yet" not in notes
    assert (top / "locks").exists() == ("other versions" in said)
    assert tomllib.loads((top / "store.toml").read_text()).get("python") == python
    store("lock", cwd=top)
    locks = [json.loads(path.read_text()) for path in top.glob("*/*.lock")]
    pins = {(pin["name"], pin["version"]) for lock in locks for pin in lock["packages"]}
    assert {(name, version) for name, version in pins if name in locked} == set(locked.items())


def test_locking_names_the_pythons_that_have_a_wheel(store, web, tmp_path):
    for version, python in (("1.0", "cp310"), ("1.0", "cp311"), ("2.0", "cp312")):
        add_wheel(web, "aged", version, {}, tag=f"{python}-{python}-manylinux_2_17_x86_64")
    store.settings.write_text(f'registries.pypi = ["{web.url}"]')
    top = write_files(tmp_path / "top", {"r.txt": "aged==1.0"})
    store("init", "--from", "r.txt", cwd=top)
    said = store("lock", cwd=top, code=1).stderr
    assert "aged==1.0 has wheels only for Python 3.10, 3.11" in said and 'python = "3.11"' in said


@pytest.mark.parametrize(("tool", "version"), [("hatch-vcs", "==1.2"), ("flit_core", None)])
def test_a_checkout_has_the_version_of_its_tag_if_its_build_reads_tags(start, tool, version):
    text = f'build-system.requires = ["{tool}"]\n[project]\nname = "ours"\ndynamic = ["version"]'
    for words in (["init"], ["commit", "--allow-empty", "-mone"], ["tag", "v1.2"]):
        git(".", *words)
    assert start({"pyproject.toml": text})["pypi"]["ours"].get("version") == version


def test_condas_own_lists_are_read(start, web):
    lines = ["# $ conda create --name <env> --file <this file>", "zarr=2.1=py_0", "six=1.0=pypi_0"]
    made = start(
        {"r.txt": "\n".join([*lines, f"{web.url}/known/noarch/a-b-1-h_0.conda#{'0' * 32}"])}
    )
    assert made["conda"]["import"]["packages"] == [
        "zarr=2.1=py_0",
        f"known::a-b ==1 h_0[md5={'0' * 32}]",
    ]
    assert made["pypi"] == {"six": "==1.0"}


PYPROJECT = f"""
[build-system]
requires = []

{OURS}requires-python = ">=3.13"
dependencies = ["rich>=14", "member", "tool", "private"]

[project.optional-dependencies]
fast = ["orjson"]
all = ["ours[fast] ; os_name == 'posix'", "ours[all]"]
gpu = ["cupy"]

[dependency-groups]
test = ["pytest"]
dev = [{{ include-group = "test" }}, "ruff"]

[tool.uv]
constraint-dependencies = ["idna<4"]
exclude-dependencies = ["docutils"]
override-dependencies = ["six==1"]
no-binary-package = ["orjson"]
workspace.members = ["parts/*"]
index = [{{ name = "lab", url = "https://example.org/lab", explicit = true }}]

[tool.uv.sources]
member.workspace = true
inner.workspace = true
private.index = "lab"
rich = {{ index = "lab", extra = "gpu" }}
tool = {{
    git = "{GIT}",
    tag = "v1",
}}
"""
MEMBERS = {
    "parts/a/pyproject.toml": '[project]\nname = "member"\ndependencies = ["inner", "six"]',
    "parts/b/pyproject.toml": '[project]\nname = "inner"',
}


def test_a_pyproject_gives_what_uv_would_install(start):
    made = start({"pyproject.toml": PYPROJECT, **MEMBERS}, "all")
    assert made["python"] == "3.13"
    assert made["pypi"] == {
        "rich": ">=14",
        "member": {"path": "parts/a", "editable": True},
        "inner": {"path": "parts/b", "editable": True},
        "tool": {"git": GIT, "rev": "v1"},
        "private": {"index": "lab"},
        "orjson": {"marker": "os_name == 'posix'"},
        "ours": {"path": ".", "editable": True},
    }
    assert made["pypi-groups"] == {"dev": {"pytest": "*", "ruff": "*"}}
    options = {"no-binary": ["orjson"], "omit": ["docutils"], "prefer": ["idna<4"]}
    assert made["pypi-options"] == options
    wanted = ("tool.uv.override-dependencies", "the optional fast, gpu, test", '"lab" =')
    assert all(text in made["notes"] for text in wanted)


def test_a_member_of_a_workspace_gets_the_sources_of_its_root(start):
    made = start({**MEMBERS, "pyproject.toml": PYPROJECT, "parts/a/.python-version": "3.10\n"})
    assert made["pypi"] == {"inner": {"path": "parts/b", "editable": True}, "six": "*"}
    assert made["python"] == "3.10"


def test_dependencies_that_setuptools_reads_from_a_file(start):
    text = (
        f'{OURS}dynamic = ["dependencies"]\n[tool.setuptools.dynamic]\ndependencies.file = "r.in"'
    )
    assert start({"pyproject.toml": text, "r.in": "six>1"})["pypi"] == {"six": ">1"}


def test_a_pyproject_locks_and_runs(store, web, tmp_path):
    add_wheel(web, "brought", "1.0", {"brought.py": "print('brought along')"})
    store.settings.write_text(f'registries.pypi = ["{web.url}"]')
    top = write_files(tmp_path / "app", {"pyproject.toml": f'{OURS}dependencies = ["brought"]'})
    store("init", "--from", "pyproject.toml", cwd=top)
    store("lock", cwd=top)
    assert store("run", "--", "python3", "-m", "brought", cwd=top).stdout == "brought along\n"


PIXI = f"""
[workspace]
name = "ours"
channels = ["conda-forge", {{ channel = "lab", priority = 1 }}]
platforms = ["osx-64", {{ platform = "linux-64", cuda = "12.0", glibc = "2.99" }}]
exclude-newer = "7d"
dependencies.zarr = "3.*"

[dependencies]
python = "3.11.*"
cmake = "3.26.4"
zarr.workspace = true
hdf5 = {{ version = ">=1.14", build = "mpi_*", build-number = ">=1", channel = "conda-forge" }}
built = {{ git = "{GIT}" }}

[target.unix.dependencies]
cmake = ">=4"

[target.win-64.dependencies]
msmpi = "*"

[constraints]
libcurl = "<9"

[pypi-dependencies]
rich = {{ version = ">=14", extras = ["jupyter"] }}
tool = {{ git = "{GIT}", branch = "main" }}

[activation]
scripts = ["setup.sh"]
env = {{ DATA = "$CONDA_PREFIX/share", PATH = "$CONDA_PREFIX/sbin:$PATH", WHO = "$USER" }}

[tasks]
check = "pytest"

[feature.test.dependencies]
pytest = "*"

[feature.lint.dependencies]
ruff = "*"

[environments]
default = ["test"]
lint = {{ features = ["lint"], no-default-feature = true }}
"""


def test_a_pixi_manifest_gives_its_default_environment(start):
    made = start({"pixi.toml": PIXI})
    hdf5 = 'conda-forge::hdf5 >=1.14 mpi_*[build_number=">=1"]'
    assert made["python"] == "3.11" and made["conda"]["import"] == {
        "registry": "conda",
        "channels": ["lab", "conda-forge"],
        "packages": ["cmake >=4", "zarr 3.*", hdf5, "pytest"],
        "omit": ["built"],
        "prefer": ["libcurl <9"],
        "virtual": ["__cuda=12.0"],
    }
    assert made["conda"]["environment"] == {"DATA": "$prefix/share", "PATH": ["$prefix/sbin"]}
    rich = {"version": ">=14", "extras": ["jupyter"]}
    assert made["pypi"] == {"rich": rich, "tool": {"git": GIT, "rev": "main"}}
    wanted = ["glibc 2.99", "exclude-newer", "package built", "setup.sh", "WHO", "tasks check"]
    assert all(text in made["notes"] for text in [*wanted, "the optional lint"])


def test_another_environment_of_pixi_can_be_chosen(start):
    made = start({"pixi.toml": PIXI}, "lint")
    assert made["conda"]["import"]["packages"] == ["ruff"] and "pypi" not in made


@pytest.mark.parametrize("table", ["dependencies", "pypi-dependencies"])
def test_a_variable_that_is_set_to_nothing_is_carried_over(start, table):
    text = f'workspace.channels = []\n{table}.tool = "*"\nactivation.env.DEVICES = ""'
    made = start({"pixi.toml": text})
    assert (made.get("conda") or made["pypi-options"])["environment"] == {"DEVICES": ""}


def test_a_directory_in_pixi_keeps_its_sources(start):
    text = '[workspace]\n[pypi-dependencies]\nmember.path = "parts/a"'
    made = start({"pixi.toml": text, "pyproject.toml": PYPROJECT, **MEMBERS})
    inner = {"path": "parts/b", "editable": True}
    assert made["pypi"] == {"member": {"path": "parts/a"}, "inner": inner}


def test_pixis_tables_in_a_pyproject(start):
    text = f"""{OURS}requires-python = "<3.12"
dependencies = ["six"]
optional-dependencies.fast = ["orjson"]
[dependency-groups]
test = ["pytest"]
[tool.pixi]
workspace = {{ channels = ["conda-forge"], platforms = ["linux-64"] }}
dependencies.hdf5 = "*"
pypi-dependencies.ours = {{ path = ".", editable = true }}
environments.default = ["test"]
"""
    made = start({"pyproject.toml": text}, "fast")
    assert made["pypi"] == {"ours": {"path": ".", "editable": True}, "six": "*", "orjson": "*"}
    assert (made["python"], made["pypi-groups"]) == ("3.11", {"test": {"pytest": "*"}})
    assert made["conda"]["import"]["packages"] == ["hdf5"] and not made["notes"]


WORKSPACE = "[workspace]\nchannels = []\n"


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("r.txt", "alpha==${NOT_SET}", r"r.txt:1: \${NOT_SET} is not set"),
        ("r.txt", "a @ https://example.org/${HOME}/a.zip", "may hold a secret"),
        ("r.txt", "hg+https://example.org/a#egg=a", "other than git"),
        ("r.txt", "https://example.org/main.zip", "does not tell the package's name"),
        ("r.txt", "./gone", "r.txt:1: .* is not there"),
        ("e.yml", "dependencies: [{ npm: [a] }]", "item 1 of dependencies is not a package"),
        ("p.toml", '[project]\ndependencies = "six"', "p.toml:2"),
        ("p.toml", '[project]\ndependencies = ["six=1"]', "p.toml:2: this is not a requirement"),
        ("p.toml", '[project]\nrequires-python = "3"', "requires-python is not valid"),
        ("p.toml", '[dependency-groups]\ndev = [{ include-group = "dev" }]', "dev is not valid"),
        ("p.toml", '[tool.poetry.dependencies]\nsix = "*"', "export them with poetry"),
        ("p.toml", f'{WORKSPACE}[environments]\ndefault = ["a"]', "unknown feature a"),
        ("p.toml", f'{WORKSPACE}[dependencies]\nsix = ">>"', "p.toml:4"),
        ("p.toml", f'{WORKSPACE}[pypi-dependencies]\nsix.index = "{GIT}"', "settings lack"),
        (
            "p.toml",
            f'{WORKSPACE}[pypi-dependencies]\nsix = "*"\n[pypi-options]\nindex-url = "{GIT}"',
            "from elsewhere",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused(start, name, text, said):
    with pytest.raises(InputError, match=said):
        start({name: text})
    assert not os.path.exists("store.toml")
