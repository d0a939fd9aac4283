"""The project in examples/stack."""

import tomllib

import pytest

from derivations.derivation import closure
from derivations.plan.plan_builds import plan
from store.base.disk import remove_tree
from store.context import catalogue_of
from store.objects.store_path import closure_of
from store.settings import Settings
from tests.support.driver import Driver, opened
from tests.support.examples import copy_example, moved_export_of


@pytest.fixture
def project(tmp_path):
    return copy_example("stack", tmp_path)


def test_the_stack_has_one_torch_and_only_its_own_zlib(project):
    steps = closure(plan(catalogue_of(Settings(project=str(project))), ["stack", "pins"]), "run")
    pins = [pin.name for step in steps for pin in step.pins]
    assert "pytorch" in pins and not {"torch", "libzlib", "particle", "xxhash"} & set(pins)
    assert sum(step.name.startswith("pypi+") for step in steps) == 57
    (python,) = (step for step in steps if step.name == "python3")
    assert "zlib" in {step.name for step in python.needs("run")}
    assert {"cmake", "autotools", "meson", "python"} <= {step.recipe.build.system for step in steps}


def test_its_packages_from_pypi_build_and_run(store, project):
    # Without zlib, whose source Debian will delete one day.
    file = project / "store.toml"
    file.write_text(file.read_text().replace('stand-ins = ["zlib"]', ""))
    code = "import hepunits, tomli_w; print(tomli_w.dumps({'GeV': hepunits.GeV}))"
    done = store("run", "py3-hepunits", "py3-tomli-w", "--", "python3", "-c", code, cwd=project)
    assert tomllib.loads(done.stdout) == {"GeV": 1000}


@pytest.mark.large
def test_the_job_runs_from_a_moved_export(project, tmp_path):
    tree, host = moved_export_of(project, tmp_path)
    host.run(tree / "bin/z-peak")
    result = tomllib.loads((host.folder / "result.toml").read_text())
    assert result["mass"] == pytest.approx(91.19, abs=0.03)
    assert result["resolution"] == pytest.approx(1.5, abs=0.05)
    assert result["bond-length"] == pytest.approx(0.9572 / 0.529177, rel=1e-5)
    assert (result["zlib"], result["libcerf"]) == ("1.3.1", "2.4")
    assert (host.folder / "peak.png").read_bytes().startswith(b"\x89PNG")


# In a file of the project, a text and what takes its place. Some leave the built bytes as they are.
EDITS = [
    ("recipes/zlib.toml", "test = true", "test = false"),
    ("recipes/xxhash.toml", "[[source]]", 'environment.XXHASH_HOME = "$prefix"\n[[source]]'),
    ("recipes/cjson.toml", '"-DENABLE_CJSON_TEST=OFF"', '"-DENABLE_CJSON_UTILS=ON"'),
    ("recipes/fit-peak/src/fit-peak.cpp", "int main(", "int edited = 1;\nint main("),
    ("recipes/libdeflate.toml", "[[source]]", 'requires = ["lz4"]\n[[source]]'),
    ("recipes/lz4.toml", "[[source]]", 'seal.remove = ["share/man"]\n[[source]]'),
    ("recipes/pigz.toml", '["gcc"]', '["gcc", "xxhash"]'),
    ("recipes/xxhash.toml", "[[source]]", 'toolchain.compilers = ["bin/xxhsum"]\n[[source]]'),
    ("store.toml", "[flags]", '[flags]\nskip = ["inih"]'),
    ("recipes/z-peak/src/z_peak.py", "def main(", "EDITED = 1\n\n\ndef main("),
]


@pytest.mark.large
def test_after_ten_edits_a_fresh_store_gives_the_same_digests(project, shared_cache, tmp_path):
    def new_store(name):
        (cache := tmp_path / f"{name}-cache").mkdir()
        (cache / "downloads").symlink_to(shared_cache / "downloads")
        return Driver(tmp_path / name, cache, tmp_path)

    def digests(store):
        tops = map(opened, store("realise", cwd=project).stdout.splitlines())
        return {path.path: path.manifest.content for path in closure_of(tops)}

    used, fresh = new_store("used"), new_store("fresh")
    last = digests(used)
    for name, old, new in EDITS:
        (project / name).write_text((project / name).read_text().replace(old, new, 1))
        before, last = last, digests(used)
        assert last != before, name
    remove_tree(str(used.root))
    assert digests(fresh) == last
    remove_tree(str(fresh.root))
