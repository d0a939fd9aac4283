"""What the id of a pin covers, and what a recipe gets that requires one."""

import re

import pytest

from derivations.errors import InputError
from store import api
from tests.support.driver import write_files
from tests.test_imports.registries import add_wheel


@pytest.fixture
def wheels(web):
    """`hen` and `egg` need each other, and all but `lone` need `small`."""
    for version in ("1", "2"):
        add_wheel(web, "small", version, {})
        add_wheel(web, "lone", version, {})
    add_wheel(web, "hen", "1", {}, ["egg", "small"])
    add_wheel(web, "egg", "1", {}, ["hen", 'lone; extra == "more"'])


def pins_among(steps):
    return {name.removeprefix("pypi+") for name in steps if name.startswith("pypi+")}


def test_a_changed_pin_moves_only_itself_and_what_asks_for_it(project, wheels):
    project.store.recipe("coop", "true", requires=["pypi:Hen"])
    project.store.recipe("apart", "true", requires=["pypi:lone"])
    locked = project.lock('hen = "*"\nsmall = "==1"\nlone = "*"')
    assert (locked["hen"]["needs"], locked["egg"]["needs"]) == (["egg", "small"], ["hen"])
    assert pins_among(project.steps("coop")) == {"hen", "egg", "small"}
    before = project.steps(*(names := ("pins", "coop", "apart")))
    assert before["pypi+hen"].path.startswith("el8_amd64_gcc13/pypi-pins/pypi+hen/1-")
    project.lock('hen = "*"\nsmall = "==2"\nlone = "*"')
    assert project.moved(before, *names) == {"pypi+small", "pins+hen", "coop", "pins"}


def test_an_extra_is_an_edge(project, wheels):
    project.lock('egg = { extras = ["more"] }')
    assert pins_among(project.steps("pypi:hen")) == {"hen", "egg", "small", "lone"}


def test_pins_use_the_projects_own_package_even_if_that_needs_a_pin(project, wheels):
    project.store.recipe("own-egg", "true", toml='provides.pypi = ["egg"]', requires=["pypi:lone"])
    locked = project.lock('hen = "*"\nlone = "*"', 'packages = ["own-egg"]')
    assert "egg" not in locked
    steps = project.steps("pypi:hen")
    assert "own-egg" in steps and pins_among(steps) == {"hen", "small", "lone"}
    assert [step.name for step in steps["pypi+hen"].needs("run")] == ["python3"]


def test_an_import_above_a_pin_is_locked_over_just_that_pin(project, wheels):
    table = 'import = { registry = "pypi", packages = ["hen", "lone"] }'
    project.store.recipe("above", toml=table, requires=["pypi:small"])
    project.lock('small = "==1"\nlone = "==1"', 'packages = ["above"]', ["above"])
    steps = project.steps("above")
    assert [pin.name for pin in steps["above"].pins] == ["egg", "hen", "lone"]
    assert pins_among(steps) == {"small"}


def test_a_pin_and_a_recipe_of_one_name_stay_apart(project, web):
    add_wheel(web, "make", "1", {})
    project.lock('make = "*"')
    steps = project.steps("pins", "make")
    assert steps["make"].derivation.group != steps["pypi+make"].derivation.group


def test_a_pin_without_a_wheel_is_built_under_its_own_name(project):
    project.registries = {}
    project.lock('docopt = "==0.6.2"')
    step = project.steps("pins")["pypi+docopt"]
    assert step.recipe.build.system == "python" and step.derivation.group == "pypi-pins"


@pytest.mark.parametrize(
    ("pins", "name", "said"),
    [
        ('small = "1"', "pins", r'store.toml:4: .*cannot be \'1\'.*"==1"'),
        ('small = "^1"', "pins", "as pip takes them"),
        ("small = 1.0", "pins", "store.toml:.*Expected"),
        ("small = []", "pins", "empty list"),
        ('small = "*"\nSmall = "*"', "pins", "are one package"),
        ('zope.interface = "*"', "pins", "zope.interface, put that name in quotes"),
        ('small = { verison = "==1" }', "pins", "unknown key verison.*version"),
        ('[pypi-options]\nomit = ["small"]', "pins", "has no effect"),
        ('small = "==2"', "pins", r"another \[pypi\] table.*store lock pins --platform"),
        ('small = "==1"', "pypi:smal", "no pin named smal.*small"),
        ("", "pypi:small", "names a pin, and there are none"),
    ],
)
def test_a_mistake_is_named(project, wheels, pins, name, said):
    project.lock('small = "==1"')
    project.write(pins)
    with pytest.raises(InputError) as caught:
        project.steps(name)
    assert re.search(said, f"{caught.value.message} {caught.value.hint}")


OLD = """
    name = "pins"
    version = "1"
    requires = ["python3"]
    environment.LEVEL = "3"
    import = { registry = "pypi", packages = ["Small<3", "hen; os_name != 'nt'"], omit = ["egg"] }
    """


@pytest.fixture
def old(project, web):
    """A project in the form of the earlier releases, locked before `small` 2 came out."""
    add_wheel(web, "small", "1", {})
    add_wheel(web, "hen", "1", {}, ["egg", "small"])
    text = '# mine\r\npackages = ["pins"]\r\nrecipes = ["recipes"]\r\n'
    write_files(project.top, {"store.toml": text.encode(), "recipes/pins.toml": OLD})
    with project.context() as context:
        api.lock(context, api.Request(["pins"]))
    add_wheel(web, "small", "2", {})
    return project


def migrate(project):
    with project.context() as context:
        return api.migrate(context)


def test_migrate_keeps_the_versions_and_finishes_if_it_was_cut_off(old):
    recipes = {file.name: file.read_bytes() for file in old.top.glob("recipes/*")}
    migrate(old)
    steps = old.steps("pins")
    assert pins_among(steps) == {"small", "hen"} and steps["pypi+small"].recipe.version == "1"
    assert steps["pins"].derivation.environment == {"LEVEL": "3"}
    text = (old.top / "store.toml").read_bytes()
    assert text.startswith(b"# mine\r\n") and b'\r\nsmall = "<3"\r\n' in text
    write_files(old.top / "recipes", recipes)
    with pytest.raises(InputError, match="and so is"):
        old.steps("pins")
    migrate(old)
    assert not old.moved(steps, "pins") and (old.top / "store.toml").read_bytes() == text
    assert "nothing to move" in migrate(old).notes[0]


def test_migrate_loses_nothing_that_it_cannot_carry(old):
    write_files(old.top, {"recipes/pins.toml": f'{OLD}check.script = "true"\n'})
    before = {file: file.read_bytes() for file in old.top.rglob("*.*")}
    with pytest.raises(InputError, match="has check, which"):
        migrate(old)
    assert {file: file.read_bytes() for file in old.top.rglob("*.*")} == before
