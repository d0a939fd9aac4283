"""ROCm's libraries, compiled from source and put in place of the imported ones."""

import re

import pytest

from derivations.catalogue import Catalogue
from derivations.derivation import closure
from derivations.errors import InputError
from derivations.plan.plan_builds import plan
from derivations.recipes.project import read_project
from tests.support.driver import write_files
from tests.test_catalogue.rocm import on_model
from tests.test_catalogue.test_rocm import caller

LIBRARIES = ["rocprim", "rocrand", "rocfft", "hipfft"]
FROM_SOURCE = [f"{name}@6.4.3" for name in LIBRARIES]


def test_a_project_takes_them_in_place_of_the_imports_for_its_targets(tmp_path):
    versions = "".join(f'set.{name}.version = "6.4.3"\n' for name in LIBRARIES)
    write_files(tmp_path, {"store.toml": f'{versions}targets.rocm = ["gfx90a:xnack-"]'})
    steps = closure(plan(Catalogue(project=read_project(str(tmp_path))), ["rocm"]), "run")
    built = [step for step in steps if step.derivation.sources]
    assert {step.name for step in built} == set(LIBRARIES)
    assert {step.derivation.options["targets"] for step in built} == {"gfx90a:xnack-"}
    pins = [pin.name for step in steps for pin in step.pins]
    assert "libhiprand-dev" in pins
    assert not [pin for pin in pins if re.match(f"lib({'|'.join(LIBRARIES)})", pin)]


def test_a_variant_is_refused_for_a_target_that_one_was_not_compiled_for():
    overrides = ["rocfft.version=6.4.3", "rocfft.targets=gfx1100"]
    with pytest.raises(InputError, match="rocfft, which it needs, has no code for gfx942"):
        plan(Catalogue(), ["py3-torch-rocm"], overrides=overrides)


@pytest.mark.large
def test_each_launches_a_kernel_in_its_check(own_store):
    paths = own_store("realise", *FROM_SOURCE).stdout.split()
    assert [path.split("/")[-1][:5] for path in paths] == ["6.4.3"] * 4


@pytest.mark.large
@pytest.mark.parametrize(("name", "below"), [("hiprand", "rocrand"), ("hipfft", "rocfft")])
def test_an_import_runs_over_one_from_a_moved_export(own_store, moved, name, below):
    program = caller(own_store, name, name)
    tree, host = moved(program, f"{below}@6.4.3", "model-gpu")
    assert [path.parent.name for path in tree.glob(f"lib/**/lib{below}.so")] == ["lib"]
    on_model(tree, host, program)


@pytest.mark.large
def test_one_is_reproduced(own_store):
    names = ["hipfft@6.4.3", "--set", "rocfft.version=6.4.3"]
    own_store("realise", *names)
    (result,) = own_store.json("audit", *names)["results"]
    assert (result["verdict"], result["method"]) == ("match", "built")
