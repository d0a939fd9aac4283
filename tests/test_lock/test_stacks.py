"""Stacks of real packages, locked on the real indexes, realised and run."""

import json
from pathlib import Path

import pytest

from tests.test_imports.registries import add_wheel

HEPUNITS = """
    provides.pypi = ["hepunits==2.3.5"]
    build.system = "python"
    [[source]]
    pypi = "hepunits/hepunits-2.3.5.tar.gz"
    sha256 = "9434cd2d6a722c949e9e9e22bd0b59587f69025bd37356e5c70635f1b37036d8"
"""
ZLIB = """
    provides.conda = ["libzlib", "zlib"]
    [build]
    system = "cmake"
    directory = "src/zlib_ng/zlib-ng"
    args = ["-DZLIB_COMPAT=ON", "-DZLIB_ENABLE_TESTS=OFF", "-DWITH_OPTIM=OFF"]
    [[source]]
    pypi = "zlib-ng/zlib_ng-0.5.1.tar.gz"
    sha256 = "32a46649e8efc21ddd74776a55366a8d8be4e3a95b93dc1f0ffe3880718990d9"
"""


def lock_pins(store, name, packages, requires=()):
    store.recipe(name, toml=f'template = "pypi"\nimport.packages = {packages}', requires=requires)
    text = Path(store("lock", name).stdout.strip()).read_text()
    return {pin["name"] for pin in json.loads(text)["packages"]}


def python(store, *names, code):
    return store("run", *names, "--", "python3", "-c", code).stdout.strip()


def test_files_that_collide_fail_the_stack_that_gathers_them(store, tmp_path):
    for name in ("left", "right"):
        script = f"mkdir -p $out/lib $out/share/info; echo {name} >$out/share/info/dir"
        store.recipe(f"tame-{name}", script)
        store.recipe(f"wild-{name}", f"{script}; echo {name} >$out/lib/same.txt")
    store.recipe("tame", requires=["tame-left", "tame-right"])
    store("run", "tame", "--", "true")
    store.recipe("between", requires=["wild-right"])
    store.recipe("wild", requires=["wild-left", "between"])
    said = store("realise", "wild", code=1).stderr
    assert "both hold lib/same.txt" in said
    assert "wild -> wild-left" in said and "wild -> between -> wild-right" in said
    assert not store.path("wild").exists()
    store("realise", "wild-left", "wild-right")
    (tmp_path / "store.toml").write_text('packages = ["wild-left", "wild-right"]')
    assert "both hold lib/same.txt" in store("realise", "--project", tmp_path, code=1).stderr


def test_a_script_that_installs_a_python_package_without_its_requirement_fails(store):
    script = """
        mkdir -p $out/$site_packages/needy-1.dist-info; cd $_
        printf '%s\\n' 'Name: needy' 'Version: 1' >METADATA
        printf 'Requires-Dist: %s\\n' absent 'setuptools<1' 'other; os_name == "nt"' >>METADATA
    """
    store.recipe("needy", script, requires=["python3"])
    said = store("realise", "needy", code=1).stderr
    assert "needy needs absent at run time" in said and "needs setuptools<1 at run time" in said
    assert "other" not in said
    toml = 'check.ignore-requirements = ["Absent", "setuptools"]'
    store.recipe("needy", script, requires=["python3"], toml=toml)
    store("realise", "needy")


def test_two_imports_that_pin_one_wheel_share_a_prefix(store, web):
    store("realise", "python3")
    add_wheel(web, "shared", "1", {"shared.py": "x = 7"})
    for name in ("one", "two"):
        strays = {"README.md": name, "tests/__init__.py": f"'{name}'"}
        add_wheel(web, name, "1", strays, ["shared"])
    store.settings.write_text(f'registries.pypi = ["{web.url}"]')
    lock_pins(store, "wheels-one", ["one"])
    lock_pins(store, "wheels-both", ["one", "two"])
    lock_pins(store, "wheels-two", ["two"])
    names = "wheels-one", "wheels-two", "wheels-both"
    assert python(store, *names, code="import shared; print(shared.x)") == "7"


def test_a_pin_with_only_a_source_distribution_is_built(store):
    assert lock_pins(store, "options", ["docopt==0.6.2", "six==1.17.0"]) == {"docopt", "six"}
    assert python(store, "options", code="import docopt, six; print(docopt.__version__)") == "0.6.2"
    assert "docopt" in store("log", "options+docopt").stdout


@pytest.mark.large
def test_a_source_distribution_is_built_with_the_tools_that_it_asks_for(store):
    # Its wheels end at Python 3.11.
    lock_pins(store, "compiled", ["frozenlist==1.4.0"])
    assert (
        python(
            store,
            "compiled",
            code="import frozenlist._frozenlist as f; print(f.FrozenList([1])[0])",
        )
        == "1"
    )


@pytest.mark.large
def test_torchmetrics_uses_our_torch(store):
    pins = lock_pins(store, "metrics", ["torchmetrics==1.4.0"], ["py3-torch"])
    assert not [name for name in pins if name in ("torch", "numpy") or "nvidia" in name]
    code = "import torch, torchmetrics.functional as f\n"
    code += "print(f.mean_absolute_error(torch.ones(2), torch.zeros(2)))"
    assert python(store, "metrics", code=code) == "tensor(1.)"


@pytest.mark.large
def test_particle_uses_our_hepunits(store):
    store.recipe("hepunits", toml=HEPUNITS)
    assert "hepunits" not in lock_pins(store, "particles", ["particle==0.25.2"], ["hepunits"])
    code = "import particle; print(particle.Particle.from_pdgid(211).name)"
    assert python(store, "particles", code=code) == "pi+"


@pytest.mark.large
def test_python_runs_on_our_zlib(store):
    store.recipe("our-zlib", toml=ZLIB)
    code = "import zlib; print(zlib.ZLIB_RUNTIME_VERSION, zlib.decompress(zlib.compress(b'ok')))"
    assert python(store, "python3", "our-zlib", code=code).endswith("zlib-ng b'ok'")
    assert "zlib-ng" not in python(store, "python3", code=code)
