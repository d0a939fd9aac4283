"""Sealed bytecode is used, hides no edit, and gives Python no reason to write into the store."""

import os
import shutil

import pytest

from tests.support.driver import output_of

MODULES = {
    "pkg/__init__.py": "WORD = 'old'",
    "pkg/sited.py": '"""Doc."""\nfrom __future__ import annotations\nWORD, HOME = "old", "@out@"\n'
    "if __name__ == '__main__': print(__doc__, HOME)",
}
SHOW = "import pkg.sited; print(pkg.WORD, pkg.sited.WORD, pkg.sited.HOME)"


@pytest.fixture
def package(store):
    script = """
        sed -i "s,@out@,$out," pkg/sited.py; ln -s __init__.py pkg/linked.py
        mkdir -p $out/$site_packages; cp -r pkg $out/$site_packages
    """
    store.recipe("editable", script, files=MODULES, requires=["python3"])
    return store.realise("editable")


def test_an_edit_of_a_copied_package_runs(store, package, tmp_path):
    shutil.copytree(package / "lib/python3.12/site-packages", tmp_path / "own")
    for name in MODULES:
        file = tmp_path / "own" / name
        status = file.stat()
        file.chmod(0o644)
        file.write_text(file.read_text().replace("old", "new"))
        # Neither the size nor the time shows the edit.
        os.utime(file, (status.st_atime, status.st_mtime))
    python = store.path("python3") / "bin/python3"
    assert output_of(python, "-Bc", SHOW, cwd=tmp_path / "own") == f"new new {package}"


def test_python_finds_no_bytecode_stale_whatever_the_times(store, package, tmp_path):
    shutil.copytree(
        package / "lib/python3.12/site-packages", tmp_path / "own", copy_function=shutil.copy
    )
    code = f"{SHOW}; import asyncio, pkg.linked, sysconfig; sysconfig.get_config_vars()"
    for directory in (tmp_path, tmp_path / "own"):
        done = store("run", "editable", "--", "python3", "-Bvc", code, cwd=directory)
        loaded = [line for line in done.stderr.splitlines() if "# code object from" in line]
        assert len(loaded) > 50 and [line for line in loaded if not line.endswith(".pyc'")] == []
        assert done.stdout == f"old old {package}\n"
    as_main = store("run", "editable", "--", "python3", "-m", "pkg.sited")
    assert as_main.stdout == f"Doc. {package}\n"


def test_each_file_of_bytecode_lies_beside_its_own_source(store):
    names = ["0.py", "1.py", "a.b.py", "sub/0.py", "sub/a b.py"]
    script = """
        mkdir -p $out/$site_packages; cp -r pkg $out/$site_packages; cd $out/$site_packages/pkg
        echo 'def' >0-broken.py; touch .py
    """
    files = {f"pkg/{name}": f"print({name!r})" for name in names}
    store.recipe("odd-names", script, files=files, requires=["python3"])
    top = store.realise("odd-names") / "lib/python3.12/site-packages/pkg"
    python = store.path("python3") / "bin/python3"
    cached = {
        f"{top}/{name}".replace(f"/{base}", f"/__pycache__/{base[:-3]}.cpython-312.pyc"): name
        for name, base in zip(names, map(os.path.basename, names), strict=True)
    }
    assert {str(file): output_of(python, "-B", file) for file in top.rglob("*.pyc")} == cached


def test_bytecode_of_another_python_is_checked_by_time_and_size(store):
    script = """
        mkdir $out/__pycache__; echo 'pass' >$out/m.py
        printf 'abcd\\1\\0\\0\\0anythingcode' >$out/__pycache__/m.cpython-39.pyc
    """
    store.recipe("foreign-bytecode", script)
    path = store.realise("foreign-bytecode")
    stamp = int((path / "m.py").stat().st_mtime).to_bytes(4, "little") + b"\5\0\0\0"
    assert (path / "__pycache__/m.cpython-39.pyc").read_bytes() == b"abcd\0\0\0\0" + stamp + b"code"


@pytest.mark.large
def test_debians_python_gets_bytecode_whichever_python_the_host_has(store):
    words = ("python3", "--platform", "deb13_amd64_gcc14", "--", "python3", "-Bvc", "import ssl")
    assert "/__pycache__/ssl.cpython-313.pyc'" in store("run", *words).stderr
