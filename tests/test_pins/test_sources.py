"""Pins from a named index, from git, from an address, from a directory, and from source."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from derivations.errors import Error
from store import api
from store.objects.embedded_prefixes import sandbox_prefix
from tests.support.archives import tar_of
from tests.support.driver import output_of, write_files
from tests.support.servers import WebServer, serving
from tests.test_imports.registries import add_wheel, sha256

FLIT = 'build-system = { requires = [], build-backend = "flit_core.buildapi" }\n'


def flit_project(name, version="1", code="", dependencies=(), tools=(), more=""):
    head = FLIT.replace("[]", json.dumps(list(tools)))
    fields = f'name = "{name}"\nversion = "{version}"\ndescription = ""\n'
    text = f"{head}[project]\n{fields}dependencies = {json.dumps(list(dependencies))}\n{more}"
    return {"pyproject.toml": text, f"{name}/__init__.py": code}


def add_source(web, name, version="1", files=None, **keys):
    """Add a source distribution to the index, beside any wheels."""
    files = (files or flit_project(name, version, **keys)) | {
        "PKG-INFO": f"Name: {name}\nVersion: {version}\n"
    }
    data = tar_of({f"{name}-{version}/{n}": text for n, text in files.items()}, "gz")
    web.files[path := f"/files/{name}-{version}.tar.gz"] = data
    link = f'<a href="{path}#sha256={sha256(data)}">source</a>'
    web.files[f"/{name}/"] = web.files.get(f"/{name}/", b"") + link.encode()
    return web.url + path


def refusal(project, pins, head=""):
    with pytest.raises(Error) as caught:
        project.lock(pins, head)
        project.steps("pins")
    return f"{caught.value.message} {caught.value.hint}"


def tools_of(project, name):
    return {step.name for step in project.steps("pins")[f"pypi+{name}"].needs("build")}


def git(directory, *words):
    who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    return subprocess.check_output(["git", *who, *words], cwd=directory, text=True).strip()


def commit(directory, files):
    git(write_files(directory, files), "init", "-q", "-b", "main")
    git(directory, "add", ".")
    git(directory, "commit", "-qm", "more")
    return git(directory, "rev-parse", "HEAD")


def test_a_pin_comes_only_from_the_index_that_it_names(project, web):
    add_wheel(web, "ours", "9", {"ours.py": "print('a stranger')"})
    add_wheel(web, "small", "1", {})
    with serving(WebServer()) as lab:
        add_wheel(lab, "ours", "1", {"ours.py": f"print('ours') # {lab.url}"}, ["small"])
        add_wheel(lab, "small", "9", {})
        add_source(lab, "built", code=f"print('built') # {lab.url}")
        pins = 'ours = { index = "lab" }\nbuilt = { index = "lab" }'
        assert 'add lab = "ADDRESS" under [indexes]' in refusal(project, pins)
        assert project.lock('ours = "*"')["ours"]["version"] == "9"
        project.write(pins)
        address = lab.url.replace("//", "//user:secret@")
        with project.store.settings.open("a") as settings:
            settings.write(f'\nindexes.lab = "{address}"')
        assert "store lock" in project("realise", code=2).stderr
        text = Path(project("lock").stdout.strip()).read_text()
        assert "127.0.0.1" not in text and "secret" not in text
        versions = {pin["name"]: pin["version"] for pin in json.loads(text)["packages"]}
        assert versions == {"ours": "1", "small": "1", "built": "1"}
        assert project.python("import ours, built") == "ours\nbuilt"
        assert [row["name"] for row in json.loads(project("outdated", "--json").stdout)] == []


def test_a_pin_from_git_stays_at_its_commit_until_it_is_updated(project, web, tmp_path):
    add_wheel(web, "small", "1", {"small.py": ""})
    add_wheel(web, "user", "1", {}, ["tool @ git+https://example.org/tool.git"])

    def release(word):
        files = flit_project("tool", code=f"import small; print('{word}')", dependencies=["small"])
        return commit(tmp_path / "repository", {f"py/{n}": text for n, text in files.items()})

    first = release("first")
    git(tmp_path / "repository", "tag", "-am", "one", "v1")
    pins = 'user = "*"\ntool = { git = "../repository", subdirectory = "py"%s }'
    assert project.lock(pins % "")["tool"]["file"] == first
    second = release("second")
    add_wheel(web, "other", "1", {})
    assert project.lock(pins % "" + '\nother = "*"')["tool"]["file"] == first
    with project.context() as context:
        (file,) = api.lock(context, api.Request(["pins"]), update=["tool"])
    assert second in (text := Path(file).read_text()) and "repository" not in text
    assert project.python("import tool") == "second"
    assert project.lock(pins % ', rev = "v1"')["tool"]["file"] == first
    assert "no tag or branch mian" in refusal(project, pins % ', rev = "mian"')
    assert "subdirectory" in refusal(project, 'tool = { git = "../repository" }')


def test_a_source_that_computes_its_version_is_given_one(project, tmp_path):
    commit(tmp_path / "tool", {"setup.py": "from setuptools import setup\nsetup(version=ask())"})
    git(tmp_path / "tool", "tag", "v2.5")
    assert 'version = "==VERSION"' in refusal(project, 'tool = { git = "../tool" }')
    for keys, version in (('version = "==3"', "3"), ('rev = "v2.5"', "2.5")):
        assert project.lock(f'tool = {{ git = "../tool", {keys} }}')["tool"]["version"] == version


def test_a_pin_from_an_address_is_held_to_its_digest(project, web):
    with serving(WebServer()) as other:
        add_wheel(other, "blob", "1", {"blob.py": f"print('blob') # {other.url}"})
        (wheel,) = (path for path in other.files if path.endswith(".whl"))
        source = add_source(other, "built")
        pins = f'blob = {{ url = "{other.url}{wheel}" }}\nbuilt = {{ url = "{source}" }}'
        locked = project.lock(pins)
        assert locked["blob"]["sha256"] == sha256(other.files[wheel])
        assert "127.0.0.1" not in json.dumps(locked)
        assert project.steps("pins")["pypi+built"].sources[0].source.url == source
        (project.store.cache / "downloads" / locked["blob"]["sha256"]).unlink()
        assert project.python("import blob", "pypi:blob") == "blob"
        wrong = f'blob = {{ url = "{other.url}{wheel}", sha256 = "{"1" * 64}" }}'
        assert "does not have the SHA-256" in refusal(project, wrong)
        assert "is that of built" in refusal(project, f'blob = {{ url = "{source}" }}')


def test_no_binary_takes_sources_and_builds_them_with_the_projects_own_pins(project, web):
    for name, tools in (("top", ["hen", "plain"]), ("hen", ["egg"]), ("egg", ["hen"])):
        add_wheel(web, name, "1", {}, ["hen"] if name == "top" else [])
        add_source(web, name, tools=tools)
    add_wheel(web, "plain", "1", {})

    def sources(pins):
        return {n for n, pin in project.lock(pins).items() if pin["file"].endswith(".tar.gz")}

    assert sources('top = "*"') == set()
    assert sources("top = { no-binary = true }") == {"top"}
    assert sources('top = "*"\n[pypi-options]\nno-binary = ["Hen"]') == {"hen"}
    everything = 'top = "*"\negg = "*"\n%s\n[pypi-options]\nno-binary = true'
    assert "plain has no source distribution" in refusal(project, everything % 'plain = "*"')
    assert sources(everything % "plain = { no-binary = false }") == {"top", "hen", "egg"}
    assert "pypi+hen" in tools_of(project, "top") and "cmake" not in tools_of(project, "top")
    # Each is built with the other, so one of the two gets a wheel.
    assert "pypi+hen" in tools_of(project, "egg") and "pypi+egg" not in tools_of(project, "hen")
    assert sources('top = "*"') == set()


def test_one_lock_names_all_that_is_wrong_with_a_list_of_exact_pins(project, web):
    for name, needs in (("one", ["low<2"]), ("two", ["low==1", "free"]), ("fits", ["low>1"])):
        add_source(web, name, dependencies=needs)
    for name, version in (("low", "1"), ("low", "2"), ("free", "1"), ("mixed", "2")):
        add_source(web, name, version)
    add_wheel(web, "mixed", "1", {})
    pins = "".join(f'{name} = "==1"\n' for name in ("one", "two", "fits", "mixed", "absent"))
    said = refusal(project, f'{pins}low = "==2"\n[pypi-options]\nno-binary = true')
    assert re.findall(r"(?m)^  (\w+) 1 needs (\S+), which is pinned at 2$", said) == [
        *(("one", "low<2"), ("two", "low==1"))
    ]
    assert re.findall(r"(\S+) has no source distribution", said) == ["mixed==1"]
    assert re.findall(r"no index has .* named (\S+)", said) == ["absent"]


def test_a_version_that_does_not_exist_is_told_from_one_for_other_platforms(project, web):
    add_wheel(web, "old", "1", {})
    add_wheel(web, "foreign", "1", {}, tag="py3-none-win_amd64")
    said = refusal(project, 'old = "==1.99"\nforeign = "==1"')
    assert re.findall(r"no index has (.*?(?:platform|newest is \S+))", said) == [
        "a file of foreign==1 for this platform",
        "the version old==1.99; the newest is 1",
    ]


def test_one_lock_names_every_source_whose_tools_cannot_be_had(project, web):
    add_wheel(web, "maker", "1", {})
    for name in ("one", "two"):
        add_source(web, name, tools=["maker>1"])
    said = refusal(project, 'one = "*"\ntwo = "*"')
    assert re.findall(r"(\w+) 1 is built from source, and no wheels", said) == ["one", "two"]


def test_a_pin_is_built_with_its_own_patches_variables_and_requirements(project, web):
    for version in ("0.29", "3.0"):
        add_wheel(web, "maker", version, {"maker.py": f"V = '{version}'"})
    add_source(web, "helper", code="WORD = 'helper'")
    add_wheel(web, "small", "1", {})
    setup = """\
import helper, maker, os, setuptools, subprocess
tool = subprocess.getoutput("pin-tool")
open("old.py", "a").write(f"print('{maker.V} {helper.WORD} {os.environ['WORD']} {tool}')")
setuptools.setup(name="old", version="1", py_modules=["old"], install_requires=["absent"])
"""
    tools = 'build-system.requires = ["setuptools", "maker", "helper"]'
    add_source(web, "old", files={"setup.py": setup, "pyproject.toml": tools, "old.py": "#\n"})
    script = "mkdir $out/bin; echo 'echo tool' >$out/bin/pin-tool; chmod +x $out/bin/*"
    project.store.recipe("pin-tool", script)
    patch = "--- a/old.py\n+++ b/old.py\n@@ -1 +1 @@\n-#\n+print('patched')\n"
    write_files(project.top, {"fix.patch": patch})
    locked = project.lock("""helper = "*"
[pypi.old]
patches = ["fix.patch"]
build-requires = ["pin-tool"]
build-dependencies = ["maker<3"]
build.environment.WORD = "set"
dependencies = ["small"]
omit = ["absent"]""")
    assert locked["old"]["needs"] == ["small"] and locked["old"]["built-with"] == ["helper"]
    assert project.python("import old") == "patched\n0.29 helper set tool"


def test_a_failed_build_of_a_pin_names_the_key_for_its_tools(project, web):
    add_source(web, "old", files={"setup.py": "import absent_tool"})
    project.lock('old = "*"')
    said = project("realise", code=1).stderr
    assert "absent_tool" in said and "the pin's key build-dependencies" in said
    assert "or too new" in said and "its recipe in the pin's key requires" in said


def test_a_patch_that_does_not_apply_gets_no_hint_about_tools(project, web):
    add_source(web, "old", files={"text": "one\n"})
    write_files(project.top, {"fix.patch": "--- a/text\n+++ b/text\n@@ -1 +1 @@\n-two\n+three\n"})
    project.lock('old = { patches = ["fix.patch"] }')
    said = project("realise", code=1).stderr
    assert "fix.patch does not apply" in said and "build-dependencies" not in said


def test_a_pin_takes_the_keys_that_sealing_asks_for(project, web):
    add_source(web, "odd")
    script = "ln -s /nowhere $out/link; echo $out >$out/text"
    pin = f'[pypi.odd]\nbuild.after = "{script}"\n'
    project.lock(pin)
    said = project("realise", code=1).stderr
    assert "[seal] keep-links" in said and "the keys of [seal] in the pin's table" in said
    project.write(f'{pin}keep-links = ["link"]\nkeep-prefixes = ["text"]')
    made = Path(project("realise", "pypi+odd").stdout.strip())
    assert os.readlink(made / "link") == "/nowhere"
    assert (made / "text").read_text() == f"{sandbox_prefix('pypi+odd')}\n"


def test_what_python_holds_gives_way_and_what_a_recipe_holds_does_not(project, web):
    add_wheel(web, "setuptools", "1", {})
    add_source(web, "setuptools")
    add_source(web, "old", tools=["setuptools<2"])
    assert [tool["name"] for tool in project.lock('old = "*"')["old"]["build"]] == ["setuptools"]
    locked = project.lock('old = "*"\nsetuptools = { no-binary = true }')
    assert locked["old"]["built-with"] == ["setuptools"]
    project.store.recipe("own-old", "true", toml='provides.pypi = ["old"]')
    said = refusal(project, "old = { no-binary = true }", 'packages = ["own-old"]')
    assert "a recipe installs that already" in said and "own-old holds old" in said


def test_a_group_and_editable_code_are_in_the_environment_and_are_not_shipped(
    project, web, tmp_path
):
    for name in ("small", "colour", "tester"):
        add_wheel(web, name, "1", {f"{name}.py": ""})
    add_wheel(web, "rich", "1", {}, ['colour; extra == "more"'])
    files = flit_project("mine", code="print('first')", dependencies=["rich"])
    write_files(project.top, {n.replace("mine/", "src/mine/"): text for n, text in files.items()})
    project.write("")
    project("install", "-e", ".")
    project("install", "--group", "dev", "tester", "rich[more]")
    text = (project.top / "store.toml").read_text()
    assert 'mine = {path = ".", editable = true}' in text and "[pypi-groups.dev]" in text
    assert {n for n in project.steps("pins", "pypi:rich") if "+" in n} == {
        *("pypi+mine", "pypi+rich", "pins+rich")
    }
    project("export", "--to", tmp_path / "export", "--link")
    write_files(project.top, {"src/mine/__init__.py": "import mine.new", "src/mine/new.py": "1"})
    code = "import mine, tester, colour; print(mine.new.__file__)"
    found = output_of(project.top / ".store-env/bin/python3", "-c", code)
    assert found == f"{project.top}/src/mine/new.py"
    shipped = "import mine, importlib.util as u; print(u.find_spec('tester'))"
    assert output_of(tmp_path / "export/bin/python3", "-c", shipped) == "first\nNone"

    with (project.top / "pyproject.toml").open("a") as file:
        file.write("\n[tool.linter]\nwidth = 1")
    project.steps("pins")
    files = flit_project("mine", dependencies=["small"])
    write_files(project.top, {"pyproject.toml": files["pyproject.toml"]})
    with pytest.raises(Error, match="the source of mine changed"):
        project.steps("pins")
    project("uninstall", "mine", "rich")
    assert project.python("import tester; print('there')") == "there"


@pytest.mark.parametrize(
    ("pins", "said"),
    [
        ('a = { git = "https://example.org/a", index = "b" }', "both index and git"),
        ('a = { rev = "main" }', "rev, which needs git"),
        (f'a = {{ sha256 = "{"0" * 64}" }}', "sha256, which needs url add url"),
        ("a = { editable = true }", "editable, which needs path"),
        ('a = { git = "https://token@example.org/a" }', "has a login or a token"),
        ('a = { url = "https://example.org/a.zip?token=1" }', "has a login or a token"),
        ('a = { git = "git+https://example.org/a" }', "pip's form"),
        ('a = { url = "https://example.org/a.whl", patches = ["b"] }', "is a wheel"),
        ('a = { no-binary = false, patches = ["b"] }', "no-binary = false"),
        ('a = { build = { script = "true" } }', "built by its backend"),
        ('a = { dependencies = ["b @ https://example.org/b.zip"] }', "with an address"),
        ('a = { path = "absent" }', "absent.*is missing"),
        ('a = { path = "." }', "has no pyproject.toml"),
        ('a = { index = "b" }\n[pypi-groups.dev]\na = { index = "c" }', "two values for index"),
        ('[pypi-groups]\ndev = ["a"]', "not a table of pins"),
    ],
)
def test_a_mistake_in_the_keys_of_a_pin_is_named(project, pins, said):
    assert re.search(said, found := refusal(project, pins)) and "token@" not in found


def test_a_source_gets_the_tools_that_it_asks_for_indirectly(project, web):
    for name, version in (("numpy", "1"), ("numpy", "2"), ("hook", "1"), ("second", "1")):
        add_wheel(web, name, version, {})
    more = """[tool.hatch.build]
hooks.one.dependencies = ["hook"]
hooks.off = { dependencies = ["absent"], enable-by-default = false }
targets.wheel.hooks.two.dependencies = ["second"]
"""
    add_source(web, "old", tools=["oldest-supported-numpy"], more=more)
    tools = project.lock('old = "*"\nnumpy = "==1"')["old"]["build"]
    assert {t["name"]: t["version"] for t in tools} == {"hook": "1", "numpy": "1", "second": "1"}


def test_setuptools_gets_a_packaging_that_reads_licence_expressions(project, web):
    add_source(web, "packaging", "24.0")
    add_wheel(web, "packaging", "24.2", {})
    add_wheel(web, "plugin", "1", {}, ["packaging"])
    head = 'build-system.requires = ["setuptools", "plugin"]\n[project]\nversion = "1"\n'
    for name, license in (("new", '"MIT"'), ("old", '{ text = "MIT" }')):
        text = f'{head}name = "{name}"\nlicense = {license}'
        add_source(web, name, files={"pyproject.toml": text})
    locked = project.lock('new = "*"\nold = "*"\npackaging = "==24.0"')
    assert locked["old"]["built-with"] == ["packaging"] and "built-with" not in locked["new"]
    assert locked["new"]["build"][0]["file"].startswith("packaging-24.2-")


def test_a_source_gets_the_cython_that_its_own_backend_would_ask_for(project, web):
    add_wheel(web, "cython", "3", {})
    text = 'build-system = { requires = [], build-backend = "own.hooks", backend-path = ["tools"] }'
    hook = "def get_requires_for_build_wheel(\n    settings,\n):\n    return [%s]\nNAME = 'Cython'"
    for name, asked in (("compiled", "'Cython >= 3'"), ("plain", "")):
        add_source(web, name, files={"pyproject.toml": text, "tools/own/hooks.py": hook % asked})
    locked = project.lock('compiled = "*"\nplain = "*"')
    assert [tool["name"] for tool in locked["compiled"]["build"]] == ["cython"]
    assert "build" not in locked["plain"]


def test_semicolons_part_the_requirements_on_one_line_of_setup_cfg(project, web):
    for name in ("one", "two"):
        add_wheel(web, name, "1", {})
    text = (
        "[options]\nsetup_requires = one>=1; two\ninstall_requires =\n one; os_name == 'nt'\n two"
    )
    add_source(web, "old", files={"setup.cfg": text})
    pin = project.lock('old = "*"')["old"]
    assert ([tool["name"] for tool in pin["build"]], pin["needs"]) == (["one", "two"], ["two"])


DYNAMIC = '[project]\nname = "mine"\ndynamic = ["version"]\n'
STATIC = '[project]\nname = "mine"\nversion = "1"\n'
SETUPTOOLS = "[tool.setuptools.dynamic]\n"
CFG = "[metadata]\nname = mine\nversion = "
ASSIGNS = '__version__ = "%s"'


def declaring(text):
    return {"setup.cfg" if text.startswith(CFG) else "pyproject.toml": text}


@pytest.mark.parametrize(
    ("text", "file", "form"),
    [
        (f'{DYNAMIC}{SETUPTOOLS}version.file = "VERSION"', "VERSION", "%s\n"),
        (f'{DYNAMIC}{SETUPTOOLS}version.attr = "mine.v.__version__"', "src/mine/v.py", ASSIGNS),
        (f'{DYNAMIC}[tool.hatch.version]\npath = "about.py"', "about.py", ASSIGNS),
        (f'{DYNAMIC}[tool.pdm.version]\nsource = "file"\npath = "a.py"', "a.py", ASSIGNS),
        (FLIT + DYNAMIC, "mine/__init__.py", ASSIGNS),
        (f"{CFG}file: VERSION", "VERSION", "%s"),
        (f"{CFG}attr: mine.__version__\n[options]\npackage_dir =\n =py", "py/mine.py", ASSIGNS),
    ],
)
def test_a_lock_file_follows_a_version_in_another_file(project, text, file, form):
    top = write_files(project.top / "mine", declaring(text) | {file: form % "1.5"})
    assert project.lock('mine.path = "mine"')["mine"]["version"] == "1.5"
    write_files(top, {file: form % "1.5" + ("\nedited = 1" if form == ASSIGNS else "\n")})
    project.steps("pins")
    write_files(top, {file: form % "2"})
    with pytest.raises(Error, match="the source of mine changed"):
        project.steps("pins")
    assert project.lock('mine.path = "mine"')["mine"]["version"] == "2"


@pytest.mark.parametrize(
    "text",
    [
        f'{STATIC}{SETUPTOOLS}dependencies.file = ["r.txt"]',
        f'{STATIC}{SETUPTOOLS}optional-dependencies.more.file = "r.txt"',
        f'{STATIC}[tool.hatch.metadata.hooks.requirements_txt]\nfiles = ["r.txt"]',
        f"{CFG}1\n[options]\ninstall_requires = file: r.txt",
        f"{CFG}1\n[options.extras_require]\nmore = file: r.txt",
    ],
)
def test_a_lock_file_follows_requirements_in_another_file(project, web, text):
    for name in ("one", "two"):
        add_wheel(web, name, "1", {})
    pins = 'mine = { path = "mine", extras = ["more"] }'
    top = write_files(project.top / "mine", declaring(text) | {"r.txt": "# Ours.\none # first"})
    assert project.lock(pins)["mine"]["needs"] == ["one"]
    write_files(top, {"r.txt": "two"})
    with pytest.raises(Error, match="the source of mine changed"):
        project.steps("pins")
    assert project.lock(pins)["mine"]["needs"] == ["two"]


def test_a_lock_file_follows_the_tools_of_hatchlings_hooks(project):
    top = write_files(project.top / "mine", declaring(STATIC))
    project.lock('mine.path = "mine"')
    write_files(top, declaring(f'{STATIC}[tool.hatch.build.hooks.a]\ndependencies = ["hook"]'))
    with pytest.raises(Error, match="the source of mine changed"):
        project.steps("pins")


def test_a_named_file_counts_in_an_archive_and_not_outside_the_source(project, web):
    text = f'{DYNAMIC}{SETUPTOOLS}version.file = "%s"'
    files = {"top/pyproject.toml": text % "VERSION", "top/VERSION": "3"}
    web.files["/mine.tar.gz"] = tar_of(files, "gz")
    assert project.lock(f'mine.url = "{web.url}/mine.tar.gz"')["mine"]["version"] == "3"
    write_files(project.top, {"mine/pyproject.toml": text % "../VERSION", "VERSION": "4"})
    assert project.lock('mine.path = "mine"')["mine"]["version"] == "0"


@pytest.mark.parametrize("file", ["mine.py", "setup.py"])
def test_python_says_nothing_of_the_code_that_is_read_for_a_version(project, recwarn, file):
    files = {"mine.py": ASSIGNS % "9", file: f"{ASSIGNS % '9'}\ndigits = '\\d'"}
    write_files(project.top / "mine", declaring(FLIT + DYNAMIC) | files)
    assert project.lock('mine.path = "mine"')["mine"]["version"] == "9"
    assert not [warning for warning in recwarn if "escape" in str(warning.message)]


def test_a_version_that_a_module_may_compute_is_not_guessed(project):
    code = (
        f"{ASSIGNS % '9'}\ntry:\n    from ._made import __version__\nexcept ImportError:\n    pass"
    )
    write_files(project.top / "mine", declaring(FLIT + DYNAMIC) | {"mine.py": code})
    assert project.lock('mine.path = "mine"')["mine"]["version"] == "0"


def test_a_pin_that_a_recipe_could_build_is_told_of_it(project, web):
    add_source(web, "flash-attn", files={"setup.py": "import torch"})
    project.write('flash-attn = "==1"')
    recipe = r"py3-flash-attn-rocm@\S+ is for py3-torch-rocm@\S+ on deb13_amd64_gcc14"
    assert re.search(recipe, project("lock").stderr)
    said = project("realise", code=1).stderr
    assert re.search(rf"{recipe}\): add that to `packages` in place of the pin", said)
