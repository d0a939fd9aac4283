"""Lock and import conda, PyPI and Debian packages."""

import json
import os
import tarfile
from pathlib import Path

from tests.support.archives import Link
from tests.support.driver import output_of
from tests.test_imports.registries import (
    PLACEHOLDER,
    DebianArchive,
    add_conda,
    add_wheel,
    importing,
)


def locked(store, name, *flags):
    (file,) = store("lock", name, *flags).stdout.splitlines()[-1:]
    text = Path(file).read_text()
    assert "127.0.0.1" not in text and "://" not in text
    return {pin["name"]: pin["version"] for pin in json.loads(text)["packages"]}


def test_conda_packages_are_solved_relocated_and_shared_with_dependencies(mirrored, web):
    files = {"share/text": f"{PLACEHOLDER}/share", "share/binary": f"{PLACEHOLDER}/share\0end"}
    add_conda(web, "low", "1.0", files)
    add_conda(web, "high", "1.0", {"share/link": Link("text")}, ["low <3"])
    importing(mirrored, "lower", "conda", ["low"])
    importing(mirrored, "higher", "conda", ["high"], ["lower"])
    assert locked(mirrored, "lower") == {"low": "1.0"}
    add_conda(web, "low", "2.0", {})
    assert locked(mirrored, "higher") == {"high": "1.0", "low": "1.0"}
    web.requests.clear()
    higher, lower = mirrored.realise("higher"), mirrored.path("lower")
    assert not [path for path, _ in web.requests if "repodata" in path]
    assert os.listdir(higher / "share") == ["link"]
    assert (higher / "share/link").read_text() == f"{lower}/share"
    padded = str(lower).ljust(len(PLACEHOLDER), "/")
    assert (lower / "share/binary").read_text() == f"{padded}/share\0end"
    locked(mirrored, "lower", "--update", "low")
    assert "store lock higher" in mirrored("realise", "higher", code=2).stderr


def test_a_noarch_package_gets_its_entry_points(mirrored, web):
    files = {"site-packages/greet.py": "def main(): print('hello')"}
    add_conda(web, "greet", "1.0", files, entry_points=["greet = greet:main"])
    importing(mirrored, "greeter", "conda", ["greet"], ["python3"])
    mirrored("lock", "greeter")
    assert output_of(mirrored.realise("greeter") / "bin/greet") == "hello"


def test_a_script_that_pip_wrapped_runs_from_a_view_and_a_moved_export(mirrored, web, tmp_path):
    head = "#!/bin/sh\n'''exec' {}/bin/python \"$0\" \"$@\"\n' '''\n".format
    files = {"bin/wrapped": head(PLACEHOLDER) + "import inner, sys; print(inner.x, sys.argv[1])"}
    files["bin/other"] = head(f"{PLACEHOLDER}/venv")
    add_conda(web, "wrapped", "1.0", files | {"lib/python3.12/site-packages/inner.py": "x = 7"})
    importing(mirrored, "wrapper", "conda", ["wrapped"], ["python3"])
    mirrored("lock", "wrapper")
    assert mirrored("run", "wrapper", "--", "wrapped", "a b").stdout == "7 a b\n"
    mirrored("export", "wrapper", "--link", "--to", tmp_path / "first")
    tree = (tmp_path / "first").rename(tmp_path / "moved here")
    assert output_of(tree / "bin/wrapped", "a b") == "7 a b"
    assert "/venv/bin/python" in (tree / ".store/cpu/bin/other").read_text()


def test_a_modules_real_path_lies_in_the_prefix_as_when_installed(mirrored, web, tmp_path):
    add_conda(web, "nested", "1.0", {"lib/python3.12/site-packages/nested/deep/inner.py": "x = 7"})
    importing(mirrored, "nest", "conda", ["nested"], ["python3"])
    mirrored("lock", "nest")
    code = """if True:
        import json.decoder, pathlib, sysconfig, nested.deep.inner
        for module, kind in ((json.decoder, "stdlib"), (nested.deep.inner, "purelib")):
            top = pathlib.Path(sysconfig.get_path(kind)).resolve()
            print(pathlib.Path(module.__file__).resolve().relative_to(top))
    """
    expected = ["json/decoder.py", "nested/deep/inner.py"]
    assert mirrored("run", "nest", "--", "python3", "-c", code).stdout.split() == expected
    mirrored("export", "nest", "--to", tmp_path / "first")
    tree = (tmp_path / "first").rename(tmp_path / "moved here")
    assert output_of(tree / "bin/python3", "-c", code).split() == expected
    name = "lib/python3.12/site-packages/nested/deep/inner.py"
    stored = mirrored.realise("nest") / name
    assert (tree / name).samefile(tree / stored.relative_to(mirrored.root))
    assert not (tree / name).samefile(stored)


def test_a_vanished_pin_gives_the_ways_out_and_a_changed_request_needs_a_lock(mirrored, web):
    add_conda(web, "brief", "1.0", {"share/brief": ""})
    importing(mirrored, "briefly", "conda", ["brief"])
    mirrored("lock", "briefly")
    del web.files["/linux-64/brief-1.0-0.conda"]
    message = mirrored("realise", "briefly", code=1).stderr
    for words in ("brief-1.0-0.conda", "no longer served", "mirror", "store lock briefly", "copy"):
        assert words in message
    importing(mirrored, "briefly", "conda", ["brief >1"])
    assert "another [import] table" in mirrored("realise", "briefly", code=2).stderr
    assert "cannot solve" in mirrored("lock", "briefly", code=1).stderr


def test_wheels_are_solved_for_the_platform_and_not_for_this_machine(mirrored, web):
    needs = ['dep[more]<3; python_version == "3.12"', 'absent; python_version < "3.12"']
    needs += ['absent; implementation_version < "3.12" or python_full_version < "3.12.4"']
    scripts = {"tool-1.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main"}
    add_wheel(web, "tool", "1", {"tool.py": "import dep\nmain = dep.show"} | scripts, needs)
    add_wheel(web, "tool", "2", {}, ["dep>5"])
    add_wheel(web, "dep", "1", {"dep.py": "def show(): print(1)"}, ['extra; extra == "more"'])
    add_wheel(web, "dep", "2", {}, tag="cp312-cp312-manylinux_2_34_x86_64")
    add_wheel(web, "extra", "1", {})
    importing(mirrored, "tooled", "pypi", ["tool"], ["python3"])
    assert locked(mirrored, "tooled") == {"tool": "1", "dep": "1", "extra": "1"}
    assert output_of(mirrored.realise("tooled") / "bin/tool") == "1"


def test_a_wheels_program_finds_the_wheels_library(mirrored, web):
    script = """
        echo 'int deep() { return 0; }' | /usr/bin/gcc -shared -fPIC -xc - -o libdeep.so
        echo 'int deep(); int main() { return deep(); }' | /usr/bin/gcc -xc - -L. -ldeep -o program
        tar -cf $out/parts.tar libdeep.so program
    """
    mirrored.recipe("parts", script, tools=["gcc"])
    with tarfile.open(mirrored.realise("parts") / "parts.tar") as tar:
        library, program = (tar.extractfile(member).read() for member in tar)
    files = {"w-1.data/scripts/program": program, "w-1.data/platlib/w/libdeep.so": library}
    add_wheel(web, "w", "1", files, tag="cp312-cp312-manylinux_2_28_x86_64")
    importing(mirrored, "wheeled", "pypi", ["w"])
    mirrored("lock", "wheeled")
    assert output_of(mirrored.realise("wheeled") / "bin/program") == ""


def test_a_real_wheel_by_the_users_pip_settings(store):
    importing(store, "py3-idna", "pypi", ["idna==3.10"], ["python3"])
    assert locked(store, "py3-idna") == {"idna": "3.10"}
    code = "import idna; print(idna.encode('é.example'))"
    assert "xn--9ca.example" in store("run", "py3-idna", "--", "python3", "-c", code).stdout


def test_debian_packages_come_from_signed_suites(mirrored, web, gpg_home):
    archive = DebianArchive(web, gpg_home, ["trixie", "sid", "experimental"])
    archive.add("trixie", "base", "1.0", {"./usr/share/base": "old"})
    files = {"./usr/share/base": "new", "./etc/base": "setting", "./var/log/base": ""}
    archive.add("sid", "base", "2.0", files | {"./usr/share/log": Link("/var/log/base")})
    files = {"./usr/lib/setting": Link("/etc/base"), "./lib/base": Link("../usr/share/base")}
    archive.add("experimental", "top", "1.0", files, "base (>= 2.0~) | other")
    archive.publish()
    keyring = f'debian-keyring = "{gpg_home}/keyring.gpg"\n'
    mirrored.settings.write_text(keyring + mirrored.settings.read_text())
    more = 'bare = true\nplatform = "deb13_amd64_gcc14"'
    importing(mirrored, "debs", "debian", ["top"], more=more)
    assert locked(mirrored, "debs") == {"base": "2.0", "top": "1.0"}
    web.files["/dists/sid/InRelease"] = web.files["/dists/sid/InRelease"].replace(
        b"SHA256:", b"SHA257:"
    )
    assert "no good signature" in mirrored("lock", "debs", "--refresh", code=1).stderr
    path = mirrored.realise("debs")
    assert [(path / "lib" / name).read_text() for name in ("base", "setting")] == ["new", "setting"]
    assert os.listdir(path / "share") == ["base"]


def test_shipped_bytecode_hides_neither_an_edit_nor_the_new_prefix(mirrored, web):
    files = {}
    for name, text in {"edited": "print('old')", "placed": f"print('{PLACEHOLDER}')"}.items():
        files[f"lib/python3.12/site-packages/{name}.py"] = text
        # Python 3.12's magic number, and then nothing that it could run.
        stale = b"\xcb\r\r\n" + bytes(13)
        files[f"lib/python3.12/site-packages/__pycache__/{name}.cpython-312.pyc"] = stale
    add_conda(web, "edited", "1.0", files)
    script = 'build.script = "sed -i s/old/new/ $out/$site_packages/edited.py"'
    importing(mirrored, "editor", "conda", ["edited"], ["python3"], script)
    mirrored("lock", "editor")
    said = mirrored("run", "editor", "--", "python3", "-c", "import edited, placed").stdout
    assert [line.rstrip("/") for line in said.split()] == ["new", str(mirrored.path("editor"))]
