"""`store` as pip installs it, far from the checkout."""

import asyncio
import os
import shutil
import subprocess
import sys

import pytest
import rattler

from derivations.catalogue import Catalogue
from store.registries.interface import registry_named
from store.settings import load_settings
from tests.support.driver import REPOSITORY, output_of

OLDEST, NEWEST = "3.11", "3.14"


def run(*command, cwd=None):
    return output_of(*command, env=os.environ, cwd=cwd)


@pytest.fixture
def clone(tmp_path):
    """What git would commit of the checkout, so that no ignored file can help."""
    names = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=REPOSITORY).split("\0")
    for name in filter(lambda name: (REPOSITORY / name).is_file(), names):
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, tmp_path / "clone" / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        subprocess.run([*git, *words], cwd=tmp_path / "clone", check=True, capture_output=True)
    return tmp_path / "clone"


def python_of(version, folder):
    async def install():
        channel = registry_named("conda").places(load_settings()).urls[0].reveal(login=True)
        gateway, host = rattler.Gateway(folder / "index"), rattler.VirtualPackage.detect()
        wanted = [f"python {version}.*", "python-gil" if version == NEWEST else "pip"]
        found = await rattler.solve([channel], wanted, gateway=gateway, virtual_packages=host)
        await rattler.install(found, folder / "python", folder / "packages", show_progress=False)

    asyncio.run(install())
    return folder / "python/bin/python3"


@pytest.mark.parametrize(
    ("version", "source"),
    [
        ("", "wheel"),
        *(
            pytest.param(version, source, marks=pytest.mark.large)
            for version in (OLDEST, NEWEST)
            for source in ("wheel", "git")
        ),
    ],
)
def test_it_finds_its_catalogue_and_builds_and_exports(store, clone, tmp_path, version, source):
    run(python_of(version, tmp_path) if version else sys.executable, "-m", "venv", tmp_path / "env")
    pip, wanted = tmp_path / "env/bin/pip", f"git+{clone.as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
        (wanted,) = tmp_path.glob("store-*.whl")
    run(pip, "install", "--no-compile", wanted)
    shutil.rmtree(clone)

    def installed(*words):
        return output_of(tmp_path / "env/bin/store", *words, env=store.environment(), cwd=tmp_path)

    assert set(Catalogue().names()) <= set(installed("list").split())
    # Its id covers its patches, scripts and lock files, and those of all that it needs.
    assert installed("path", "torch-stack") == str(store.path("torch-stack"))
    text = f"installed from {source} on {version or 'this'} Python"
    files = {"a.c": f'#include <stdio.h>\nint main(void) {{ puts("{text}"); }}'}
    store.recipe("greet", "mkdir $out/bin; gcc a.c -o $out/bin/greet", files=files, tools=["gcc"])
    assert installed("realise", "greet") == str(store.path("greet"))
    installed("export", "greet", "--to", "out")
    assert output_of(tmp_path / "out/bin/greet") == text
