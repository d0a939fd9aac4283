"""Real releases whose builds are out of the ordinary, with recipes from `store new`."""

import pytest
import tomlkit

from tests.support.driver import output_of

pytestmark = pytest.mark.large


def test_pigz_which_has_only_a_makefile_and_needs_zlib(store):
    store("new", "pool/main/p/pigz/pigz_2.8.orig.tar.xz")
    pigz = store.realise("pigz") / "bin/pigz"
    assert output_of("sh", "-c", f"echo hi | {pigz} | {pigz} -d") == "hi"


def test_pyyaml_which_needs_an_old_cython(store):
    store("new", "PyYAML==6.0.1")
    code = "import yaml; print(yaml.load('a: 42', yaml.CLoader)['a'])"
    assert store("run", "py3-pyyaml", "--", "python3", "-c", code).stdout == "42\n"


def test_setuptools_which_python_holds_too(store):
    store("new", "setuptools==75.8.0")
    code = "import setuptools; print(setuptools.__version__)"
    assert store("run", "py3-setuptools", "--", "python3", "-c", code).stdout == "75.8.0\n"


def test_cpython_which_has_a_setup_py_beside_its_configure(store):
    store("new", "pool/main/p/python3.11/python3.11_3.11.2.orig.tar.gz", "--name", "cpython")
    code = "import ctypes, ssl, sys, zlib; print(sys.version.split()[0])"
    assert output_of(store.realise("cpython") / "bin/python3", "-c", code) == "3.11.2"


def test_tcc_serves_as_a_compiler(store):
    source = "pool/main/t/tcc/tcc_0.9.27+git20200814.62c30a4a.orig.tar.bz2"
    store("new", source, "--name", "tcc", "--version", "0.9.27")
    recipe = tomlkit.parse((file := store.recipes / "tcc.toml").read_text())
    recipe["toolchain"] = {"compilers": ["bin/tcc"]}
    # A build's C library is in gcc's sysroot.
    root = "/usr/x86_64-conda-linux-gnu/sysroot"
    recipe["build"]["args"] = [
        f"--sysincludepaths={{B}}/include:{root}/usr/include",
        f"--libpaths={root}/usr/lib64:{root}/lib64",
        f"--crtprefix={root}/usr/lib64",
    ]
    file.write_text(tomlkit.dumps(recipe))
    main = '#include <stdio.h>\nint main(void) { printf("%d", __TINYC__); return 0; }'
    script = "mkdir $out/bin; tcc main.c -o $out/bin/main"
    store.recipe("by-tcc", script, files={"main.c": main}, tools=["gcc", "tcc"])
    assert output_of(store.realise("by-tcc") / "bin/main") == "927"
