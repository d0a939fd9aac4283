"""The JSON Schema takes the recipes that the product takes, and refuses its usual slips."""

import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from derivations.catalogue import Catalogue
from derivations.recipes.schema.json_schema import recipe_schema

VALIDATOR = Draft202012Validator(recipe_schema())


def test_the_command_prints_a_valid_schema(empty_store):
    Draft202012Validator.check_schema(schema := empty_store.json("schema"))
    assert "build-requires" in schema["properties"]


def test_it_takes_the_whole_catalogue(documents):
    catalogue = Catalogue()
    files = [Path(catalogue.recipe(name).path) for name in catalogue.names()]
    assert len(files) > 30
    for file in [*files, documents.files["recipe"]]:
        text = file.read_text()
        VALIDATOR.validate(tomllib.loads(text))
        VALIDATOR.validate(tomllib.loads(text.replace("build-requires", "build_requires")))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('name = "app"', ""),
        ('"1.10"', "1.10"),
        ("bare", "bear"),
        ("[]", '["gcc >=13"]'),
        ('"conda"', '"npm"'),
        ('"cd', '"'),
        ("script", "scirpt"),
        ("level = 3", "level = 1.5"),
        ("level", '"a level"'),
        ('"4G"', '"4"'),
        ('"2.0".build', "2.0.build"),
    ],
)
def test_it_refuses(documents, old, new):
    assert not VALIDATOR.is_valid(tomllib.loads(documents.clean["recipe"].replace(old, new, 1)))
