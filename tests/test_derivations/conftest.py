import textwrap

import pytest

from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.plan.plan_builds import plan
from tests.support.driver import write_files


class Recipes:
    """A folder of recipes, planned in this process."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def add(self, name, text="", version="1.0"):
        head = f'name = "{name}"\n' + (f'version = "{version}"\n' if version else "")
        self.files({f"{name}.toml": head + textwrap.dedent(text)})

    def files(self, files):
        write_files(self.folder, files)

    def step(self, name, platform="", overrides=()):
        return plan(Catalogue([str(self.folder)]), [name], platform, overrides)[0]

    def error(self, *arguments, **options):
        with pytest.raises(InputError) as caught:
            self.step(*arguments, **options)
        return caught.value


@pytest.fixture
def recipes(tmp_path):
    return Recipes(tmp_path / "recipes")
