"""A registry takes only its own modules and one line of the schema. No other code names one."""

import ast
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from derivations.recipes.recipe import REGISTRIES
from tests.support.archives import tar_of
from tests.support.driver import REPOSITORY
from tests.test_imports.registries import importing, sha256

TOY = Path(__file__).with_name("toy_registry")
# These define the keys that users write, such as a source's `pypi` and `debian-suites`.
_KEYS = "recipe platforms project project_pin_tables source_key_checks"
SCHEMAS = {"store/settings.py"} | {f"derivations/recipes/{name}.py" for name in _KEYS.split()}
# These write new recipes and pins, from a command's words or from other tools' files, so they know
# which registry they write. None looks at an existing package.
_WRITERS = """
    choose_dependency_recipes init install install_arguments migrate_pins new_recipe
    read_python_metadata write_pin_tables
"""
CONVERTERS = {f"store/author/{name}.py" for name in _WRITERS.split()} | {
    str(file.relative_to(REPOSITORY)) for file in REPOSITORY.glob("store/author/other_tools/*.py")
}


def with_toy_registry(copy):
    for top in ("derivations", "sandbox", "store"):
        shutil.copytree(REPOSITORY / top, copy / top)
    shutil.copy(REPOSITORY / "cli.py", copy)
    shutil.copy(TOY / "rules.py", copy / "derivations/recipes/registries/toy.py")
    (copy / "store/registries/toy").mkdir()
    (copy / "store/registries/toy/__init__.py").touch()
    shutil.copy(TOY / "registry.py", copy / "store/registries/toy")
    schema = copy / "derivations/recipes/recipe.py"
    schema.write_text(
        schema.read_text().replace("Registry = Literal[", 'Registry = Literal["toy", ')
    )


def test_a_new_registry_locks_imports_runs_and_is_listed(store, web, tmp_path):
    with_toy_registry(copy := tmp_path / "copy")
    web.files["/top-2.tar"] = data = tar_of({"bin/spin": '#!/bin/sh\necho "spun $TOYS"'})
    entry = {"version": "2", "file": "top-2.tar", "sha256": sha256(data)}
    web.files["/index.json"] = json.dumps({"top": entry}).encode()
    store("realise", "shell")
    store.settings.write_text(f'registries.toy = ["{web.url}"]')
    importing(store, "toys", "toy", ["top"])

    def toy_store(*words):
        command = [sys.executable, copy / "cli.py", *words]
        done = subprocess.run(
            command, env=store.environment(), cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    assert "added top 2" in toy_store("lock", "toys")
    assert "spun top\n" in toy_store("run", "toys", "--", "spin")
    assert '"pkg:generic/top@2"' in toy_store("sbom", "toys")
    assert "pkg:generic/top@2" in toy_store("provenance", "toys")


def words_in_code(file):
    """Yield each identifier, imported module and one-word string. Prose is left out."""
    for node in ast.walk(ast.parse(file.read_text())):
        for _, value in ast.iter_fields(node):
            if isinstance(value, str) and " " not in value:
                yield from re.split("[^a-z0-9]+", value.lower())


def test_no_other_code_names_a_registry():
    files = [REPOSITORY / "cli.py"]
    files += [
        f for top in ("derivations", "sandbox", "store") for f in (REPOSITORY / top).rglob("*.py")
    ]
    named = {}
    for file in files:
        name = str(file.relative_to(REPOSITORY))
        if name in SCHEMAS | CONVERTERS or name.startswith("derivations/catalogue/"):
            continue
        own = {registry for registry in REGISTRIES if f"/registries/{registry}" in name}
        # pip reads its settings from the active environment, which conda may have made.
        if name.endswith("/pip_settings.py"):
            own.add("conda")
        if found := set(words_in_code(file)).intersection(REGISTRIES) - own:
            named[name] = found
    assert len(files) > 100 and not named
