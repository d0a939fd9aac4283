"""The generated pages of the reference say what the code says."""

import pytest

from derivations.errors import InputError
from derivations.recipes.recipe import Recipe, Section
from derivations.recipes.schema.json_schema import recipe_schema
from derivations.recipes.schema.key_descriptions import key_descriptions
from docs.reference import generate
from store.settings import load_settings


class Undescribed(Section, frozen=True):
    first_key: int = 0
    """A description
    on two lines."""
    second: int = 0


def test_no_page_is_stale():
    pages = generate.pages().items()
    stale = [file.name for file, text in pages if file.read_text(encoding="utf-8") != text]
    assert not stale, "run `python -m docs.reference.generate`, and commit the pages"


def test_a_key_with_no_description_is_refused():
    assert key_descriptions(Undescribed) == {"first-key": "A description on two lines."}
    with pytest.raises(AssertionError, match="second has no description"):
        list(generate.KeyPage("page.md", {}).blocks(Undescribed))


def test_the_schema_has_the_same_descriptions():
    keys, descriptions = recipe_schema()["properties"], key_descriptions(Recipe)
    assert len(descriptions) == len(Recipe.__struct_fields__)
    assert all(keys[key]["description"].startswith(text) for key, text in descriptions.items())


@pytest.mark.parametrize(
    "line", ['weakened = ["proc"]', 'project = "a"', 'first-recipes = ["recipes"]']
)
def test_the_fields_that_are_left_out_are_no_settings(line, tmp_path, monkeypatch):
    assert line.split()[0] in {key for _, key in generate.NOT_KEYS}
    (tmp_path / "settings.toml").write_text(line)
    monkeypatch.setenv("STORE_SETTINGS", str(tmp_path / "settings.toml"))
    with pytest.raises(InputError) as raised:
        load_settings()
    assert raised.value.reason == "unknown-key"
