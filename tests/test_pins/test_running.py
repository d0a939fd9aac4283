"""Pins in views, and in all that ships or checks a closure."""

import shutil

import pytest

from store import api
from store.audit.regenerate_and_compare import audit_view
from store.objects.store_path import closure_of
from tests.support.driver import opened, output_of, write_files
from tests.test_imports.registries import add_wheel

NATIVE = "cp312-cp312-manylinux_2_28_x86_64"
SCRIPT = "[console_scripts]\ncluck = hen:main\n"


@pytest.fixture
def farm(project, web):
    """`hen` has a program that needs `small`. `left` and `right` share a namespace."""
    for version in ("1", "2"):
        add_wheel(web, "small", version, {"small/__init__.py": f"WORD = 'small {version}'"})
    hen = {"hen/__init__.py": "import small\ndef main(): print(small.WORD)"}
    add_wheel(web, "hen", "1", hen | {"hen-1.dist-info/entry_points.txt": SCRIPT}, ["small"])
    for name in ("left", "right"):
        add_wheel(web, name, "1", {f"space/{name}/__init__.py": "", f"{name}_module.py": ""})
    project.pin = lambda version: project.lock(
        f'hen = "*"\nleft = "*"\nright = "*"\nsmall = "=={version}"'
    )
    project.pin(1)
    return project


def test_a_used_store_gives_what_a_fresh_one_does(farm, new_store):
    def result(store):
        code = "import os, sys, space.left, space.right, left_module; print(sys.prefix, flush=True)"
        view, word = farm.python(f"{code}; os.system('cluck')", store=store).splitlines()
        top = opened(farm("path", store=store).stdout.strip())
        entries = output_of("/usr/bin/find", view, "-printf", r"%P %y %l\n")
        contents = {path.path: path.manifest.content for path in closure_of([top])}
        return word, contents, sorted(entries.replace(str(store.root), "").splitlines())

    used = new_store("python3", "shell")
    assert result(used)[0] == "small 1"
    farm.pin(2)
    said = farm("realise", store=used).stderr
    assert {line.partition(":")[0] for line in said.splitlines()} == {"pypi+small", "pins"}
    assert (found := result(used)) == result(new_store("python3", "shell"))
    assert found[0] == "small 2"
    assert not [entry for entry in found[2] if "/site-packages/small/" in entry.split()[0]]


def test_a_wheel_rests_on_the_pin_whose_library_it_loads(project, web, tmp_path):
    sources = {
        "low.c": "int low() { return N; }",
        "top.c": "int low(); int top() { return low(); }",
    }
    script = """gcc -shared -fPIC -DN=1 low.c -o liblow.so; cp liblow.so 1.so
    gcc -shared -fPIC -DN=2 low.c -o 2.so
    gcc -shared -fPIC top.c -L. -llow -Wl,-rpath,'$ORIGIN/../../low/lib' -o top.so"""
    project.store("run", "gcc", "--", "sh", "-ec", script, cwd=write_files(tmp_path, sources))
    for version in ("1", "2"):
        files = {"low/lib/liblow.so": (tmp_path / f"{version}.so").read_bytes()}
        add_wheel(web, "low", version, files, tag=NATIVE)
    files = {"top/lib/top.so": (tmp_path / "top.so").read_bytes(), "top/__init__.py": ""}
    add_wheel(web, "top", "1", files, ["low"], NATIVE)
    add_wheel(
        web, "beside", "1", {"beside/b.so": (tmp_path / "1.so").read_bytes()}, ["low"], NATIVE
    )
    project.lock('top = "*"\nbeside = "*"\nlow = "==1"')
    before = project.steps("pins")
    project.lock('top = "*"\nbeside = "*"\nlow = "==2"')
    assert project.moved(before, "pins") == {"pypi+low", "pypi+top", "pins"}
    code = "import ctypes, top; print(ctypes.CDLL(top.__path__[0] + '/lib/top.so').top())"
    assert project.python(code, "pypi:top") == "2"


def test_two_pins_with_one_file_collide_until_one_gives_it_up(project, web):
    for name in ("one", "two"):
        add_wheel(web, name, "1", {"shared/word.py": f"# {name}"})
    project.lock('one = "*"\ntwo = "*"')
    said = project("realise", code=1).stderr
    assert "pypi+one and pypi+two both hold" in said and "under [pypi]" in said
    project.write('one = "*"\ntwo = { remove = ["lib/python3*/site-packages/shared"] }')
    assert project.python("import shared.word as c; print(open(c.__file__).read())") == "# one"


def test_pins_ship_and_are_explained(farm, new_store, tmp_path):
    farm.store.recipe("coop", "mkdir $out/share; cluck >$out/share/word", requires=["pypi:hen"])
    coop = opened(farm("realise", "coop", "pins").stdout.split()[0])
    assert output_of("/bin/cat", f"{coop.location}/share/word") == "small 1"
    assert "pins+hen" in farm("why", "coop", "pypi:small").stdout
    assert "pkg:pypi/small@1" in farm("sbom").stdout
    first = farm("path").stdout.strip()
    farm.pin(2)
    farm("export", "--to", tmp_path / "export", "--link")
    assert output_of((tmp_path / "export").rename(tmp_path / "moved") / "bin/cluck") == "small 2"
    own = len(closure_of([opened(farm("path").stdout.strip())]))
    assert farm("verify", tmp_path / "moved").stdout.startswith(f"{own} paths")
    assert farm("verify", farm.python("import sys; print(sys.prefix)")).stdout.endswith("intact\n")
    changes = farm("diff", first, "pins", "--closure").stdout
    assert "pypi+small" in changes and "pypi+hen" not in changes
    farm("audit", "pypi+small")


@pytest.mark.large
def test_pins_go_through_a_cache_and_survive_gc(farm, new_store, tmp_path):
    here, there = new_store("python3", "shell"), new_store()
    here("keygen", key := tmp_path / "key")
    farm("realise", "pins", "pypi:hen", store=here)
    for names in ([], ["pypi:hen"]):
        farm("push", *names, "--to", tmp_path / "cache", "--key", key, store=here)
    for name in ("pypi:hen", "work"):
        there("pull", name, "--from", tmp_path / "cache", "--trust", f"{key}.pub")
        assert there("run", name, "--", "cluck").stdout == "small 1\n"
    farm("root", "add", store=here)
    here("gc")
    assert farm("realise", store=here).stderr == ""
    farm("export", "--to", tmp_path / "image.oci.tar", store=here)
    here("verify")


def entries_of(directory):
    return set(output_of("/usr/bin/find", directory, "-printf", r"%P %y %l\n").splitlines())


def test_publishing_a_changed_pin_writes_little_and_gives_what_a_new_area_has(farm, tmp_path):
    def publish(area):
        with farm.context() as context:
            destination = api.Destination(context, str(area))
            api.publish(context, api.Request(["pins"]), destination, view="main")

    publish(used := tmp_path / "area")
    before = entries_of(used)
    farm.pin(2)
    publish(used)
    assert len(entries_of(used) - before) < 800
    farm("retire", "--from", used, "--keep", "1")
    assert not list(used.glob("*/*/pypi+small/1-*"))
    assert output_of(used / "views/main/bin/cluck") == "small 2"
    with farm.context() as context:
        assert not api.verify(context, api.Request([str(used)])).damage
    assert audit_view(str(used / "views/main")).verdict == "match"
    kept = entries_of(used)
    farm("retire", "--from", used, "--all")
    assert not used.exists()
    publish(used)
    assert entries_of(used) == kept


def test_a_project_has_pins_over_a_published_package_that_has_its_own(farm, web, tmp_path):
    farm.store.recipe("coop", requires=["pins"])
    farm("publish", "coop", "--to", tmp_path / "area")
    shutil.rmtree(farm.store.recipes / "coop")
    shutil.rmtree(farm.top)
    add_wheel(web, "fox", "1", {"fox.py": "import hen; hen.main()"}, ["hen"])
    farm.write('fox = "*"', 'packages = ["coop"]')
    farm.store.env["STORE_REFERENCES"] = str(tmp_path / "area")
    assert "uses hen 1" in farm("lock").stderr
    assert farm.python("import fox") == "small 1"
