"""What the caller chooses is kept."""

from store import api
from tests.support.driver import write_files


def test_run_gives_its_command_the_users_umask(empty_store):
    empty_store.recipe("nothing")
    assert empty_store("run", "nothing", "--", "sh", "-c", "umask", umask=0o077).stdout == "0077\n"


def test_a_program_chooses_its_store(tmp_path):
    recipes = write_files(tmp_path / "recipes", {"a.toml": 'name = "a"\nversion = "1"'})
    settings = api.Settings(f"{tmp_path}/root", f"{tmp_path}/cache", (str(recipes),))
    with api.Context(settings) as context:
        (path,) = api.realise(context, api.Request(["a"]))
    assert path.location.startswith(f"{tmp_path}/root/") and path.manifest.derivation.name == "a"
