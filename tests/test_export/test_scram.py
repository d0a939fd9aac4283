"""The tool files, read by the rules of SCRAM 3's parser. SCRAM itself takes no part."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.driver import output_of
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
                assert element.get("handler") == "warn" or os.path.isdir(expanded(value))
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
            "LDFLAGS": ["-Wl,--as-needed"],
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
