"""Targets that libraries lack, and targets that cannot be modelled."""

import pytest

from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.plan.plan_builds import plan

VARIANT = 'backend.name = "rocm"\noptions.targets = ["gfx942"]\n'


def torch(targets):
    return plan(Catalogue(), ["py3-torch-rocm"], overrides=[f"py3-torch-rocm.targets={targets}"])[0]


@pytest.mark.parametrize(
    ("targets", "words"),
    [
        ("gfx942,gfx950", "is for gfx950, but roc"),
        ("gfx1102", "rccl, which it needs, has no code for gfx1102"),
        ("gfx9-4-generic", "has no code for gfx950"),
    ],
)
def test_the_torch_is_refused_for_a_target_that_a_library_lacks(targets, words):
    with pytest.raises(InputError, match=words) as caught:
        torch(targets)
    assert caught.value.reason == "missing-target"


@pytest.mark.parametrize("targets", ["gfx942", "gfx90a:xnack-", "gfx1100", "gfx12-generic"])
def test_the_torch_does_without_hipblaslt_and_its_script_is_told_where(targets):
    served = torch(targets).derivation.build_environment["HIPBLASLT_TARGETS"].split()
    assert "gfx90a" in served and "gfx942" not in served


def test_the_order_of_gpu_targets_changes_no_id():
    assert torch("gfx1100,gfx942,gfx1100").derivation == torch("gfx942,gfx1100").derivation
    assert torch("gfx1100,gfx942").derivation != torch("gfx942").derivation


def test_a_way_round_holds_only_for_the_recipe_that_has_it(recipes):
    recipes.add("lib", 'gpu.targets = ["gfx90a"]')
    recipes.add("careful", 'requires = ["lib"]\ngpu.optional = ["lib"]')
    recipes.add("plain", 'requires = ["lib"]')
    recipes.add("app", VARIANT + 'requires = ["careful"]\nbuild-requires = ["lib"]')
    assert recipes.step("app").derivation.backend.targets == ("gfx942",)
    recipes.add("app", VARIANT + 'requires = ["lib", "plain"]\ngpu.optional = ["lib"]')
    assert "lib, which it needs, has no code for gfx942" in recipes.error("app").message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('gpu.optional = ["rocblas"]', "rocblas, which is not a required GPU library"),
        ('gpu.targets = ["MI300"]', "targets"),
        ('check.model-gpu = "gfx942"', "no script"),
        ('check = { model-gpu = "gfx90a", script = "true" }', "gfx90a cannot be modelled"),
        ('backend = { name = "rocm", targets = ["gfx13-generic"] }', "is not a target"),
    ],
)
def test_mistakes_name_the_recipe(recipes, text, words):
    recipes.add("app", text)
    message = recipes.error("app").message
    assert "app.toml" in message and words in message


def test_a_cuda_variant_needs_the_driver_of_its_compiler_and_libraries(recipes):
    recipes.add("app", 'backend.name = "cuda"\nbuild-requires = ["cuda"]')
    assert recipes.step("app").derivation.backend.driver == 580
    recipes.add("app", 'backend.name = "cuda"\nrequires = ["py3-torch-cuda@2.6.0"]')
    assert recipes.step("app").derivation.backend.driver == 525


def test_a_compiled_library_has_code_for_the_gpus_of_its_option(recipes):
    recipes.add("lib", 'gpu.backend = "rocm"\noptions.targets = ["gfx90a"]')
    recipes.add("app", VARIANT + 'requires = ["lib"]')
    assert "lib, which it needs, has no code for gfx942" in recipes.error("app").message
    (lib,) = recipes.step("app", overrides=["lib.targets=gfx9-4-generic"]).needs("run")
    assert lib.recipe.gpu.targets == ("gfx942", "gfx950")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no GPU in its option targets"),
        ("options.targets = []", "no GPU in its option targets"),
        ('options.targets = "gfx942"', "no GPU in its option targets"),
        ('options.targets = ["sm_90"]', "'sm_90' is not a target"),
        ('gpu.targets = ["gfx942"]', "and [gpu] targets"),
        (VARIANT, "and [backend]"),
    ],
)
def test_a_compiled_library_needs_one_list_of_targets(recipes, text, words):
    recipes.add("lib", f'gpu.backend = "rocm"\n{text}')
    message = recipes.error("lib").message
    assert words in message and "lib.toml:" in message
