"""Names that are nearly the same, and names that hold what recipes give a meaning."""

import pytest

from derivations.plan.plan_builds import plan
from store.context import catalogue_of
from store.settings import Settings
from tests.support.driver import write_files

OPTIONS = 'options = { gpus = ["gfx942", "sm_90"], blas = "mkl" }\n'


@pytest.mark.parametrize(
    ("when", "overrides", "named"),
    [
        ('gpus = "GFX942"', [], "gfx942"),
        ('gpus = "GFX942"', ["app.gpus=gfx90a"], "gfx942"),
        ('gpus = "gfx90a"', ["app.gpus=GFX90A"], "GFX90A"),
        ('gpus = "sm-90"', [], "sm_90"),
        ('blas = "MKL"', [], "mkl"),
        ('platform = "EL8_*"', [], "el8_amd64_gcc13"),
    ],
)
@pytest.mark.parametrize("table", ["[[case]]", '[[source]]\npath = "."'])
def test_a_condition_in_another_spelling_is_named(recipes, table, when, overrides, named):
    recipes.add("app", f"{OPTIONS}{table}\nwhen = {{ {when} }}")
    error = recipes.error("app", overrides=overrides)
    assert "app.toml:" in error.message and named in error.message + error.hint


@pytest.mark.parametrize("when", ['gpus = "gfx90a"', 'blas = "blis"', 'platform = "el7_*"'])
def test_a_condition_that_may_hold_elsewhere_is_no_mistake(recipes, when):
    recipes.add("app", f'{OPTIONS}case = [{{ when = {{ {when} }}, requires = ["absent"] }}]')
    assert recipes.step("app").needs() == []


@pytest.mark.parametrize("other", ["a_b", "a.b", "A-B"])
@pytest.mark.parametrize("key", ["requires", "build-requires"])
def test_a_build_cannot_see_two_packages_of_one_variable(recipes, key, other):
    recipes.add("a-b")
    recipes.add(other)
    recipes.add("middle", 'requires = ["a-b"]')
    recipes.add("app", f'{key} = ["middle", "{other}"]')
    message = recipes.error("app").message
    assert all(text in message for text in ("app.toml", "a-b", other, "$A_B_ROOT"))


def test_two_packages_of_one_variable_work_apart_and_not_together(empty_store, tmp_path):
    empty_store.recipe("a-b")
    empty_store.recipe("a_b")
    path = empty_store.realise("a_b")
    assert empty_store("run", "a_b", "--", "printenv", "A_B_ROOT").stdout == f"{path}\n"
    for words in (["run", "--", "true"], ["export", "--to", tmp_path / "out"]):
        said = empty_store(words[0], "a-b", "a_b", *words[1:], code=2).stderr
        assert "a-b and a_b" in said and "$A_B_ROOT" in said


@pytest.mark.parametrize(
    ("written", "develop", "taken"),
    [
        ("src", "", "src"),
        ("src-{version}", "", "src-1.0"),
        ("only-{version}", "", "only-{version}"),
        ("src", 'develop.app = "src-{version}"', "src-{version}"),
    ],
)
def test_a_directory_may_have_the_placeholder_in_its_name(tmp_path, written, develop, taken):
    names = ("src", "src-1.0", "src-{version}", "only-{version}")
    files = {f"{name}/file": name for name in names} | {
        "store.toml": f'recipes = ["."]\n{develop}',
        "app.toml": f"""
            name = "app"
            version = "1.0"
            source = [{{ path = "{written}" }}]
            build.script = "true"
        """,
    }
    write_files(tmp_path / "stack-1.0", files)
    project = write_files(tmp_path / "stack-{version}", files)
    (step,) = plan(catalogue_of(Settings(project=str(project))), ["app"])
    assert step.sources[0].source.path == f"{project}/{taken}"
