"""The rules' number is in every id, and a field at its default is in none."""

import msgspec
from msgspec.structs import replace

from derivations import catalogue
from derivations.derivation import Checks, Derivation, derivation_id
from derivations.recipes.platforms import RULES
from derivations.recipes.recipe import Seal, Section, Toolchain
from tests.support.driver import REPOSITORY

PLATFORM = "platforms/el8_amd64_gcc13.toml"


def needing(recipes, rules):
    lines = (REPOSITORY / "derivations/catalogue" / PLATFORM).read_text().splitlines()
    rest = [line for line in lines if not line.startswith("rules =")]
    recipes.files({PLATFORM: "\n".join([f"rules = {rules}", *rest])})
    recipes.add("pkg", "bare = true")


def test_the_tools_rules_are_in_the_id_and_the_platforms_are_not(recipes, monkeypatch):
    needing(recipes, 1)
    step = recipes.step("pkg")
    assert step.derivation.platform.rules == RULES
    needing(recipes, RULES)
    assert recipes.step("pkg").id == step.id
    monkeypatch.setattr(catalogue, "RULES", RULES + 1)
    assert recipes.step("pkg").id != step.id


def test_a_platform_that_needs_later_rules_is_refused(recipes):
    needing(recipes, RULES + 1)
    error = recipes.error("pkg")
    assert f"{PLATFORM} needs build rules {RULES + 1}" in error.message
    assert error.hint == "upgrade store"


def test_equal_derivations_have_one_id(recipes):
    recipes.add("pkg", "bare = true")
    step = recipes.step("pkg")
    short = Derivation("pkg", "1.0", "external", step.derivation.platform)
    spelled = replace(short, seal=Seal(), check=Checks(), toolchain=Toolchain(environment={}))
    assert derivation_id(short) == derivation_id(spelled) == step.id
    assert derivation_id(replace(short, seal=Seal(remove=("a",)))) != step.id


def test_a_new_field_or_table_moves_no_id_until_it_is_set(recipes):
    class Table(Section, frozen=True):
        level: int = 1000

    class Later(Derivation, frozen=True):
        word: str = "two words"
        table: Table = Table()

    recipes.add("pkg", "bare = true")
    step = recipes.step("pkg")
    table = msgspec.to_builtins(step.derivation) | {"word": "two words", "table": {"level": 1000}}
    later = msgspec.json.decode(msgspec.json.encode(table), type=Later)
    assert derivation_id(later) == step.id
    assert derivation_id(replace(later, table=Table(level=1))) != step.id
