"""The tool files, read by the rules of SCRAM 3's parser. SCRAM itself takes no part."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from derivations.graph_walk import nearest_first
from tests.support.driver import output_of, write_files
from tests.support.exports import export_to

SCRIPT = "mkdir -p $out/{bin,lib,include/api,share}; touch $out/lib/lib{own,other}.so $out/bin/x"
TOML = """
    environment = { TOOL_DATA = "$prefix/share", TOOL_PRICE = "$five <&>" }
    toolchain.environment.LDFLAGS = "-Wl,--as-needed"
    run.environment.TOOL_PLUGINS = ["$prefix/lib", "/no/such"]
    run.scram = { libs = ["own"], include = ["include/api"], flags.CPPDEFINES = "A B=<1>" }
"""


def parsed(file, environment):
    """Each element's values by its name. A variable is the file's own, or else an exported one."""
    tool, found = ElementTree.parse(file).getroot(), {}
    known = environment | {e.get("name"): e.get("default") for e in tool.iter("environment")}

    def expanded(text):
        return re.sub(r"\$\{?(\w+)\}?", lambda name: expanded(known[name[1]]), text)

    for element in tool.iter():
        if element.tag in ("environment", "runtime"):
            name, value = element.get("name"), element.get("default") or element.get("value")
            if element.tag == "environment" or element.get("type") == "path":
                assert element.get("handler") == "warn" or os.path.exists(expanded(value))
        elif element.tag in ("lib", "use"):
            name, value = element.tag, element.get("name")
        elif element.tag == "flags":
            ((name, value),) = element.items()
        else:
            continue
        found.setdefault(name, []).append(expanded(value))
    return found


def exported_by(script, shell="sh"):
    words = [shell, "-c", 'source "$S"; env -0' if shell == "tcsh" else '. "$S"; env -0']
    said = output_of(*words, env={"PATH": os.environ["PATH"], "S": str(script)})
    return dict(item.split("=", 1) for item in said.split("\0") if "=" in item)


@pytest.fixture
def tool(store):
    store.recipe("scram-tool", SCRIPT, toml=TOML)
    return store


def test_it_holds_what_the_recipe_says_wherever_the_export_lies(tool, tmp_path):
    tree = export_to(tool, tmp_path / "first", "scram-tool").rename(tmp_path / "moved")
    (top,) = tree.glob("el8*/*/scram-tool/*")
    file, own = top / "etc/scram.d/scram-tool.xml", top / "etc/profile.d"
    for script, shell in (
        (own / "init.sh", "sh"),
        (own / "init.csh", "tcsh"),
        (tree / "init.sh", "sh"),
    ):
        assert parsed(file, exported_by(script, shell)) == {
            "lib": ["own"],
            "SCRAM_TOOL_BASE": [str(top)],
            "INCLUDE": [f"{top}/include", f"{top}/include/api"],
            "LIBDIR": [f"{top}/lib"],
            "BINDIR": [f"{top}/bin"],
            "CPPDEFINES": ["A B=<1>"],
            "LDFLAGS": ["-Wl,--as-needed", f"-Wl,--enable-new-dtags,-rpath,{top}/lib"],
            "TOOL_DATA": [f"{top}/share"],
            "TOOL_PLUGINS": [f"{top}/lib", "/no/such"],
            "PATH": [f"{top}/bin"],
        }
    assert "TOOL_PRICE is left out" in file.read_text()


def test_in_an_area_it_needs_no_init_script(tool, tmp_path):
    top = Path(tool("publish", "scram-tool", "--to", tmp_path / "area").stdout.strip())
    assert parsed(top / "etc/scram.d/scram-tool.xml", {})["LIBDIR"] == [f"{top}/lib"]


def test_a_gpu_tool_has_a_library_directory_of_its_own(calc, tmp_path):
    tree = export_to(calc, tmp_path / "tree", "calc-cuda")
    (top,) = tree.glob("el8*/*/calc-cuda/*")
    found = parsed(top / "etc/scram.d/calc-cuda.xml", exported_by(top / "etc/profile.d/init.sh"))
    assert (found["lib"], found["use"]) == (["calc", "helper"], ["gcc-runtime"])
    assert found["CUDA_LIBDIR"] == [f"{top}/lib"] and "LIBDIR" not in found


EMBEDS_PYTHON = """
    #include <Python.h>
    int main() {
        Py_Initialize();
        return PyRun_SimpleString("import ssl, sys; print(sys.version_info[:2], flush=True)");
    }
"""
CALLS_TORCH = """
    #include <Python.h>
    #include <torch/torch.h>
    #include <iostream>
    int main() {
        std::cout << torch::ones({3, 3}).mm(torch::ones({3, 3})).sum().item<int>() << std::endl;
        Py_Initialize();
        return PyRun_SimpleString("import torch; print(int(torch.ones(6).sum()) * 7, flush=True)");
    }
"""


def tools_used(tree, names):
    """Return the parsed tool files of `names` and of all that they use, each user first."""

    def read(name):
        (file,) = tree.glob(f"*/*/{name}/*/etc/scram.d/{name}.xml")
        return parsed(file, {"STORE_TOOLS_ROOT": str(tree)})

    return [read(name) for name in nearest_first(names, lambda name: read(name).get("use", []))]


def compile_and_run(tools, source, directory):
    """Use nothing but what the tool files say, and return what the program prints."""

    def values(name):
        return [value for tool in tools for value in tool.get(name, [])]

    variables = {name: ":".join(values(name)) for name in ("PATH", "PYTHON3PATH")}
    flags = [*" ".join(values("CXXFLAGS") + values("LDFLAGS")).split()]
    for option, name in (("-I", "INCLUDE"), ("-L", "LIBDIR"), ("-l", "lib")):
        flags += [option + value for value in values(name)]
    write_files(directory, {"main.cpp": source})
    (compiler,) = values("CXX")
    output_of(compiler, "main.cpp", *flags, env=variables, cwd=directory)
    return output_of(directory / "a.out", env=variables)


def test_the_files_of_gcc_and_python_build_a_program_that_embeds_python(store, tmp_path):
    tree = export_to(store, tmp_path / "first", "gcc", "python3", link=True)
    tools = tools_used(tree.rename(tmp_path / "moved"), ["python3", "gcc"])
    assert [library for tool in tools for library in tool.get("lib", [])] == ["python3.12"]
    assert compile_and_run(tools, EMBEDS_PYTHON, tmp_path) == "(3, 12)"


@pytest.mark.large
def test_the_catalogues_files_build_a_program_that_also_calls_libtorch(store, tmp_path):
    tree = export_to(store, tmp_path / "first", "gcc", "py3-torch", link=True)
    tools = tools_used(tree.rename(tmp_path / "moved"), ["py3-torch", "gcc"])
    assert compile_and_run(tools, CALLS_TORCH, tmp_path).split() == ["27", "42"]


@pytest.mark.large
def test_an_import_offers_only_the_libraries_that_are_named_like_it(store, tmp_path):
    toml = 'template = "conda"\nimport.packages = ["libtiff", "zlib"]'
    store.recipe("pictures", toml=toml, requires=["gcc-runtime"])
    store("lock", "pictures")
    tree = export_to(store, tmp_path / "tree", "pictures", link=True)
    assert (tree / "lib/libjpeg.so").exists()
    assert tools_used(tree, ["pictures"])[0]["lib"] == ["tiff", "z"]


@pytest.mark.large
def test_debians_python_offers_its_library_and_its_headers(store, tmp_path):
    tree = export_to(store, tmp_path / "tree", "python3", platform="deb13_amd64_gcc14", link=True)
    python, runtime = tools_used(tree, ["python3"])
    assert python["lib"] == ["python3.13"] and "lib" not in runtime
    assert any(Path(directory, "Python.h").exists() for directory in python["INCLUDE"])
    assert any(Path(directory, "libpython3.13.so").exists() for directory in python["LIBDIR"])
