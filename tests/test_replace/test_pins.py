"""`[replace]` for the pins of each registry, served on loopback."""

import json
from pathlib import Path

import pytest

from store.objects.store_path import closure_of
from tests.support.archives import Link
from tests.support.driver import opened, output_of, write_files
from tests.test_imports.conftest import mirrored  # noqa: F401
from tests.test_imports.registries import DebianArchive, add_conda, add_wheel, importing

COMPILE = """
for v in 1 2; do echo "int holed(void) { return $v; }" >$v.c; done
echo 'int extra(void) { return 3; }' >extra.c
echo 'int extra(); int holed() { return extra(); }' >3.c
echo 'int holed(), printf(const char *, ...); int main() { printf("%d", holed()); }' >main.c
cc -shared -fPIC extra.c -Wl,-soname,libextra.so.1 -o extra.so
cc() { command cc "$@" -Wl,--as-needed extra.so -Wl,-rpath,'$ORIGIN/../lib'; }
for v in 1 2 3; do cc -shared -fPIC $v.c -Wl,-soname,libholed.so.1 -o $v.so; done
cc -shared -fPIC extra.c -Wl,-soname,libholed.so.1 -o 4.so
cc main.c 1.so -o main
"""


@pytest.fixture
def conda(mirrored, web, tmp_path, project_of):  # noqa: F811
    """`holed-tool` lies in an import above that of `holed`, whose later releases appear later."""
    folder = write_files(tmp_path / "code", {"make.sh": COMPILE})
    mirrored("run", "gcc", "--", "sh", "-e", "make.sh", cwd=folder)

    def release(number, depends=()):
        files = {f"lib/libholed.so.1.{number}": (folder / f"{number}.so").read_bytes()}
        files["lib/libholed.so.1"] = Link(f"libholed.so.1.{number}")
        add_conda(web, "holed", f"1.{number}", files, depends)

    release(1)
    add_conda(web, "extra", "1", {"lib/libextra.so.1": (folder / "extra.so").read_bytes()})
    add_conda(web, "tool", "1", {"bin/holed-tool": (folder / "main").read_bytes()}, ["holed <2"])
    importing(mirrored, "holed-base", "conda", ["holed", "extra"])
    importing(mirrored, "holed-top", "conda", ["tool"], requires=["holed-base"])
    project = project_of(mirrored, head='packages = ["holed-top"]')
    project("lock")
    project.code = folder
    for number in (2, 3, 4):
        release(number)
    add_conda(web, "holed", "2.0", {"share/holed": ""})
    add_conda(web, "absent", "1", {"share/absent": ""})
    add_conda(web, "holed", "1.5", {"share/holed": ""}, ["absent"])
    return project


def test_a_conda_pin_is_replaced_in_its_import_and_under_those_above(conda):
    locks = {file: file.read_bytes() for file in conda.folder.parent.rglob("*.lock")}
    conda.replace('"conda:holed" = "1.2"')
    assert "run `store lock" in conda("realise", code=2).stderr
    assert "holed 1.2 replaces 1.1" in conda("lock").stderr
    assert all(file.read_bytes() == data for file, data in locks.items())
    done = conda("realise")
    top = Path(done.stdout.strip())
    assert "holed-top: relinked" in done.stderr and output_of(top / "bin/holed-tool") == "2"
    assert sorted(p.name for p in top.glob("lib/libholed*")) == ["libholed.so.1", "libholed.so.1.2"]
    results = json.loads(conda("audit", "--closure", "--json").stdout)["results"]
    assert {result["verdict"] for result in results} == {"match"}

    conda.replace('"conda:holed" = "1.4"')
    conda("lock")
    assert "bin/holed-tool uses holed of lib/libholed.so.1.1" in conda("realise", code=1).stderr
    for version, told in (
        ("2.0", "holed <2"),
        ("1.5", "absent 1 would be needed too"),
        ("1.9", "1.9"),
    ):
        conda.replace(f'"conda:holed" = "{version}"')
        assert told in conda("lock", code=1).stderr

    # Once the import itself has that version, the line changes nothing.
    conda.replace('"conda:holed" = "1.2"')
    importing(conda.store, "holed-base", "conda", ["holed ==1.2", "extra"])
    conda("lock")
    ordinary = opened(conda("realise").stdout.strip()).manifest
    assert not ordinary.derivation.replaces and ordinary.content == opened(top).manifest.content


@pytest.mark.large
def test_a_pin_of_the_project_is_replaced_under_what_was_built_on_it(mirrored, web, project_of):  # noqa: F811
    add_wheel(web, "holed_py", "1.0", {"holed_py.py": "N = 1"})
    web.files["/holed-py/"] = web.files["/holed_py/"]
    script = "python3 -c 'import holed_py; print(holed_py.N)' >$out/saw"
    mirrored.recipe("holed-user", script, requires=["pypi:holed-py"])
    add_wheel(web, "bystander", "1", {"bystander.py": ""})
    pins = '[pypi]\nholed-py = "==1.0"\nbystander = "*"'
    project = project_of(mirrored, head=f'packages = ["holed-user"]\n{pins}')
    add_wheel(web, "holed_py", "1.1", {"holed_py.py": "N = 2"})
    web.files["/holed-py/"] = web.files["/holed_py/"]
    project.replace('"pypi:Holed_Py" = "1.1"')
    project("lock")
    user = Path(project("realise").stdout.split()[0])
    code = "import holed_py; print(holed_py.N, holed_py.__file__)"
    assert output_of(project.folder / ".store-env/bin/python3", "-c", code).startswith("2 ")
    assert (user / "saw").read_text() == "1\n"
    (pin,) = (p.location for p in closure_of([opened(user)]) if p.name == "pypi+holed-py")
    assert "/1.1-" in pin
    assert json.loads(project("audit", pin, "--json").stdout)["results"][0]["verdict"] == "match"


@pytest.fixture
def pypi(empty_store, web, project_of):
    """Makes a project with the lines `pins`, in which holed 1.0 is to be replaced by 2.0."""
    empty_store.settings.write_text(f'registries.pypi = ["{web.url}"]')
    add_wheel(web, "holed", "1.0", {"holed.py": ""})
    add_wheel(web, "holed", "2.0", {"holed.py": ""}, ['absent ; extra == "more"'])
    add_wheel(web, "strict", "1", {"strict.py": ""}, ["holed<2"])
    add_wheel(web, "strict", "2", {"strict.py": ""}, ["holed"])
    needs = ['holed<2 ; extra == "old"', 'holed<2 ; os_name == "nt"']
    add_wheel(web, "lenient", "1", {"lenient.py": ""}, needs)
    add_wheel(web, "top", "1", {"top.py": ""}, ["lenient[old]"])
    add_wheel(web, "greedy", "1", {"greedy.py": ""}, ["holed[more]"])

    def make(pins, head=""):
        project = project_of(empty_store, head=f'{head}\n[pypi]\nholed = "==1.0"\n{pins}')
        project.replace('"pypi:holed" = "2.0"')
        return project

    return make


@pytest.mark.parametrize(
    ("pins", "told"),
    [
        ('strict = "==1"', "strict 1 needs holed<2"),
        ('strict = { version = "==1", dependencies = ["holed"] }', ""),
        ('lenient = "*"', ""),
        ('lenient = { extras = ["old"] }', "lenient 1 needs holed<2"),
        ('top = "*"', "lenient 1 needs holed<2"),
        ('greedy = "*"', "holed 2.0 needs absent"),
    ],
)
def test_a_new_pypi_pin_must_fit_the_other_pins(pypi, pins, told):
    project = pypi(pins)
    assert told in project("lock", code=1 if told else 0).stderr
    assert bool(list(project.folder.glob("locks/replace-*"))) == (not told)


def test_so_must_it_fit_a_pin_that_comes_later_unless_that_moves_too(pypi):
    pypi("")("lock")
    project = pypi('strict = "==1"')
    assert "strict 1 needs holed<2" in project("lock", code=1).stderr
    project.replace('"pypi:holed" = "2.0"', '"pypi:strict" = "2"')
    project("lock")


def test_and_the_pins_of_an_import(pypi, empty_store):
    importing(empty_store, "py3-strict", "pypi", ["strict==1"])
    project = pypi("", head='packages = ["py3-strict"]')
    assert "strict 1 needs holed<2" in project("lock", code=1).stderr


def test_a_debian_pin_is_replaced_by_its_update_from_another_suite(
    empty_store, web, gpg_home, project_of
):
    store = empty_store
    with store.context() as context:
        suites = context.catalogue.platform("deb13_amd64_gcc14").debian_suites
    archive = DebianArchive(web, gpg_home, suites)
    store.settings.write_text(
        f'debian-keyring = "{gpg_home}/keyring.gpg"\n[registries]\ndebian = ["{web.url}"]'
    )
    archive.add("trixie", "libholed1", "1:1.0-1", {"./usr/share/holed/version": "old"})
    archive.publish()
    importing(store, "holed", "debian", ["libholed1"], more="bare = true")
    project = project_of(store, head='packages = ["holed"]\nplatform = "deb13_amd64_gcc14"')
    project("lock")
    archive.add(suites[1], "libholed1", "1:1.0-1+deb13u1", {"./usr/share/holed/version": "new"})
    archive.publish()
    project.replace('"debian:libholed" = "1:1.0-2"')
    assert "did you mean debian:libholed1" in project("lock").stderr
    project.replace('"debian:libholed1" = "1:1.0-2"')
    assert "its versions are" in project("lock", code=1).stderr
    project.replace('"debian:libholed1" = "1:1.0-1+deb13u1"')
    project("lock")
    path = opened(project("realise").stdout.strip())
    assert Path(path.location, "share/holed/version").read_text() == "new"
    assert [one.old for one in path.manifest.derivation.replaces] == ["1:1.0-1"]


@pytest.mark.large
def test_a_copied_program_gets_links_to_what_the_new_library_needs(conda):
    files = {"main": (conda.code / "main").read_bytes()}
    script = "install -D main $out/bin/copied"
    conda.store.recipe("holed-copied", script, files=files, requires=["holed-base"])
    conda.replace('"conda:holed" = "1.3"')
    conda("lock")
    path = Path(conda("realise", "holed-copied").stdout.strip())
    assert output_of(path / "bin/copied") == "3" and (path / "lib/libextra.so.1").is_symlink()
