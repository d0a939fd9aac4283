"""Recipes whose files only their makers serve, run on stand-ins of the same layout."""

import hashlib
import json
import re
import shutil
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from derivations.catalogue import BUILT_IN, Catalogue
from tests.support.archives import tar_of, zip_of
from tests.support.driver import COMMAND, output_of
from tests.support.exports import export_to

CALC = Path(__file__).parents[1] / "test_export/calc/calc.c"
TORCH = """
class ones:
    def __init__(self, *shape): pass
    def mm(self, other): return self
    def sum(self): return 27

def main(): print("stand-in torchrun")
"""


@pytest.fixture
def libraries(store, tmp_path):
    """One that needs a sibling through $ORIGIN and reads aotriton.images beside itself."""
    source = CALC.read_text().replace(
        "calc.images/kernel", "aotriton.images/amd-gfx942/__signature__"
    )
    # The host's compiler would ask for a newer glibc than the makers' files do.
    compile = [*COMMAND, "run", "gcc", "--", "gcc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o"]
    options = {"cwd": tmp_path, "env": store.environment()}
    output_of(*compile, "libsibling.so", input='char *helper() { return "sibling"; }', **options)
    links = ["-L.", "-lsibling", "-Wl,-rpath,$ORIGIN", "-Wl,--no-as-needed", "-lgcc_s"]
    output_of(*compile, "libaotriton_v2.so", *links, input=source, **options)
    return {name: (tmp_path / name).read_bytes() for name in ("libsibling.so", "libaotriton_v2.so")}


def described(library):
    code = "import ctypes, sys; f = ctypes.CDLL(sys.argv[1]).describe; f.restype = ctypes.c_char_p"
    code += "; print(f().decode())"
    return output_of(sys.executable, "-c", code, library)


def mirror(store, web, recipe, name, version, content_of):
    """Serve each source of the recipe, and put the stand-in's digest in our copy of it."""
    text, hosts = recipe.read_text(), set()
    for source in Catalogue().recipe(name).versions[version].source:
        url = urlsplit(source.url.replace("{version}", version))
        web.files[unquote(url.path)] = data = content_of(url.path)
        text = text.replace(source.sha256, hashlib.sha256(data).hexdigest())
        hosts.add(url.netloc)
    recipe.write_text(text)
    store.settings.write_text(
        "\n".join(["[mirrors]", *(f'"https://{h}" = ["{web.url}"]' for h in hosts)])
    )


def test_aotriton_takes_the_images_of_the_chosen_families(store, web, libraries, tmp_path):
    def archive(path):
        if family := re.search(r"amd-\w+", path):
            files = {f"lib/aotriton.images/{family[0]}/__signature__": family[0]}
        else:
            files = {
                "include/aotriton/flash.h": "",
                **{f"lib/{n}": d for n, d in libraries.items()},
            }
        return tar_of({f"aotriton/{name}": data for name, data in files.items()}, "gz")

    store.recipe("hip", requires=["gcc-runtime"])
    recipe = Path(shutil.copy(f"{BUILT_IN}/aotriton.toml", store.recipes))
    mirror(store, web, recipe, "aotriton", "0.11.2b", archive)
    tree = tmp_path / "tree"
    store("export", "aotriton", "--set", "aotriton.gpus=gfx942,gfx120x", "--to", tree)
    images = {path.name for path in (tree / "lib/aotriton.images").iterdir()}
    assert images == {"amd-gfx942", "amd-gfx120x"}
    assert not [path for path, _ in web.requests if "gfx90a" in path]
    for folder in (tree / "lib", *tree.glob("el8*/external/aotriton/*/lib")):
        assert described(folder / "libaotriton_v2.so") == "sibling amd-gfx942"
    refused = store("realise", "aotriton", "--set", "aotriton.gpus=gfx1100", code=1)
    assert "no images for gfx1100" in refused.stderr


@pytest.mark.parametrize(("name", "door"), [("py3-torch", ""), ("py3-torch-rocm", "scram_rocm")])
def test_a_makers_wheel_is_installed_and_linked(store, web, libraries, tmp_path, name, door):
    def wheel(path):
        info = f"torch-{unquote(path).split('-')[1]}.dist-info"
        files = {f"torch/lib/{name}": data for name, data in libraries.items()} | {
            "torch/__init__.py": TORCH,
            "torch/version.py": "",
            "torch/_C.cpython-312-x86_64-linux-gnu.so": libraries["libsibling.so"],
            "torch/lib/libtorch_hip.so": libraries["libsibling.so"],
            # The name that gcc-runtime has in lib.
            "torch/lib/libgomp.so.1": libraries["libsibling.so"],
            "torch/lib/aotriton.images/amd-gfx942/__signature__": "kernels",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\n",
            f"{info}/entry_points.txt": "[console_scripts]\ntorchrun = torch:main\n",
        }
        return zip_of(files | {f"{info}/RECORD": "".join(f"{n},,\n" for n in files)})

    folder = Path(shutil.copytree(f"{BUILT_IN}/{name}", store.recipes / name))
    mirror(store, web, folder / "recipe.toml", name, "2.11.0", wheel)
    # The stand-in needs neither NumPy nor SymPy, which take a minute to import.
    store.recipe("py3-numpy")
    (file,) = folder.glob("*-2.11.0.*.lock")
    lock = json.loads(file.read_text())
    kept = [pin for pin in lock["packages"] if pin["name"] == "typing-extensions"]
    file.write_text(json.dumps(lock | {"packages": kept}))

    path = store.realise(f"{name}@2.11.0")
    tree = export_to(store, tmp_path / "tree", str(path), link=True)
    assert output_of(tree / "bin/torchrun") == "stand-in torchrun"
    for folder in (path / "lib", tree / "lib" / door):
        assert described(folder / "libaotriton_v2.so") == "sibling kernels"
    library = tree / "lib/python3.12/site-packages/torch/lib/libaotriton_v2.so"
    code = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"
    maps = output_of(tree / "bin/python3", "-c", code, library).splitlines()
    assert {str(tree) in line for line in maps if "libgcc_s" in line} == {True}
