"""Real software, built twice. The opt-in tests use your own store, so that a build counts."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from store import api
from store.base.disk import remove_tree
from store.fetch.downloads import downloads_for
from store.realise.resolve_names import resolve
from store.registries.download_build_inputs import downloads_of
from store.registries.pypi.simple_index import project_files
from store.settings import load_settings
from tests.support.driver import COMMAND, Driver, output_of
from tests.support.stores import seed
from tests.support.users import as_user

REAL = Path(__file__).with_name("real")
SDIST = "deflate-0.9.0.tar.gz"
SDIST_SHA256 = "962e0a6f1ea3a94b900a8ea0ce138fa92bfcbafda5b86367104a259ffcd3462b"
NOBODY = 65534
EXTENSIONS = ["py3-torch-scatter", "py3-torch-cluster", "py3-torch-sparse"]


@pytest.fixture
def users_store(tmp_path):
    settings = load_settings()
    store = Driver(settings.root, settings.cache, tmp_path)
    store.recipes = REAL
    return store


@pytest.fixture
def open_folder():
    """pytest's own folders are closed to other users."""
    os.chmod(folder := tempfile.mkdtemp(), 0o755)
    yield Path(folder)
    remove_tree(folder)


def audit_as_a_stranger(builder, folder, *names):
    """Built with two jobs; audited with one, in another store and, where we are root, as nobody."""
    with builder.context() as context:
        steps = resolve(context, api.Request(names))
        downloads = [call() for step in steps for call in downloads_of(context, step)]
    needs = [need.name for step in steps for need in step.needs()]
    seed(builder, area := folder / "area", *names, *needs)
    stranger = Driver(folder / "home/store", folder / "home/cache", folder)
    shutil.copytree(builder.recipes, stranger.recipes, dirs_exist_ok=True)
    stranger.env = {"HOME": str(folder / "home"), "TZ": "Asia/Tokyo", "LC_ALL": "C"}
    (stranger.cache / "downloads").mkdir(parents=True)
    for file in downloads:
        shutil.copy(file, stranger.cache / "downloads")
    command = [*COMMAND, "audit", *names, "--reference", area, "-j1", "--json"]
    if os.getuid() == 0:
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder / "home"], check=True)
        command = [*as_user(NOBODY, NOBODY), *command]
    report = output_of(*command, env=stranger.environment(), cwd=folder)
    return json.loads(report)["results"]


@pytest.mark.large
def test_a_cmake_project_matches_across_roots_users_and_job_counts(store, open_folder):
    with store.context() as context:
        urls = (file.address for file in project_files(context, "deflate") if file.name == SDIST)
        shutil.copy(
            downloads_for(context).get(SDIST_SHA256, urls, SDIST, ""),
            store.recipes / "deflate.tar.gz",
        )
    shutil.copy(REAL / "libdeflate.toml", store.recipes)
    (result,) = audit_as_a_stranger(store, open_folder, "libdeflate")
    assert (result["method"], result["verdict"]) == ("built", "match")
    assert (result["audited"]["jobs"], result["rebuilt"]["jobs"]) == (2, 1)


@pytest.mark.large
@pytest.mark.parametrize("name", ["py3-torch", *EXTENSIONS])
def test_the_cpu_torch_and_its_extensions_match_across_roots_users_and_job_counts(
    users_store, open_folder, name
):
    (result,) = audit_as_a_stranger(users_store, open_folder, name)
    assert (result["name"], result["verdict"]) == (name, "match")


@pytest.mark.large
def test_hipcc_reproduces_unless_its_source_moves(users_store):
    assert users_store.json("audit", "hip-kernel")["verdict"] == "match"
    moved = ["--set", "hip-kernel.random-folder=true"]
    (result,) = users_store.json("audit", "hip-kernel", *moved, code=1)["results"]
    assert [found["file"] for found in result["differences"]] == ["compressed.o", "plain.o"]
    for found in result["differences"]:
        assert any(
            finding["causes"][0] == "gpu-code" and "gfx942" in " ".join(finding["where"])
            for finding in found["findings"]
        ), found


@pytest.mark.hours
def test_the_rocm_torch_reproduces(users_store, tmp_path):
    """If it does not, the failure lists each difference with its cause."""
    done = users_store("audit", "py3-torch-rocm", "--html", tmp_path / "audit.html")
    assert done.stdout.endswith("match: 1 reproduced\n")
