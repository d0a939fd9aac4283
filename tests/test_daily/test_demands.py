"""What a file says about where its packages come from is honoured or refused."""

import json

import pytest

from store.registries.pypi.indexes import public_index
from tests.support.driver import write_files
from tests.support.routes import with_login
from tests.test_imports.registries import add_conda, add_wheel, sha256

PRIVATE = "https://me:hunter2@private.test/simple"
ENVIRONMENT = "channels: [{}]\ndependencies: [{}]"


@pytest.fixture
def init(store, web, tmp_path):
    """Runs `init --from` with settings that point at `web`, and returns what it said."""
    store.settings.write_text(f'registries = {{ pypi = ["{web.url}"], conda = ["{web.url}"] }}')
    store.env["STORE_RECIPES"] = ""

    def init(text, code=0):
        name = "e.yml" if "dependencies" in text else "r.txt"
        write_files(top, {name: text})
        return store("init", "--from", name, cwd=top, code=code).stderr

    init.top = top = tmp_path / "project"
    return init


def locked(store, top, name):
    """The pins' files. No file that we wrote holds an address."""
    store("lock", cwd=top)
    for file in [top / "store.toml", *top.glob("recipes/*"), *top.glob("locks/*")]:
        assert "127.0.0.1" not in file.read_text() and "hunter2" not in file.read_text()
    (file,) = top.glob(f"*/{name}-*.lock")
    return [pin["file"] for pin in json.loads(file.read_text())["packages"]]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"--index-url {PRIVATE}\nfoo", "r.txt:1 says --index-url"),
        (f"foo\n-i{PRIVATE}", "r.txt:2 says --index-url"),
        (f"--pre --extra-index={PRIVATE}\nfoo", "--extra-index-url"),
        (f"foo --extra-index-url {PRIVATE}", "--extra-index-url"),
        ("-f ./wheels\nfoo", "--find-links"),
        ("--no-index\nfoo", "--no-index"),
        (f"foo @ git+{PRIVATE}", "r.txt:1: the pin foo has a login"),
        (f"-e git+{PRIVATE}#egg=foo", "has a login"),
        ("./wheels/foo-1-py3-none-any.whl", "is not there"),
        (ENVIRONMENT.format(PRIVATE, "foo"), "an address that the settings lack"),
        (ENVIRONMENT.format("", f"{PRIVATE}/noarch/foo-1-0.conda"), "that the settings lack"),
        (ENVIRONMENT.format("t/hunter2/ours", "foo"), "a name with slashes"),
        (ENVIRONMENT.format("", f"pip: [foo, -i {PRIVATE}]"), "item 2 under pip says --index"),
    ],
)
def test_another_place_than_the_settings_is_refused(init, text, said):
    error = init(text, code=2)
    assert said in error and "hint:" in error and "hunter2" not in error
    assert len(list(init.top.iterdir())) == 1


@pytest.mark.parametrize(
    ("channels", "spec", "name"),
    [
        ("conda-forge, bioconda", "foo", "bioconda"),
        ("defaults, conda-forge", "foo", "defaults"),
        ("", "conda-forge/label/dev::foo", "conda-forge-label-dev"),
        ("", "'foo[channel=ours]'", "ours"),
    ],
)
def test_a_channel_that_the_settings_lack_stops_the_lock(store, init, web, channels, spec, name):
    add_conda(web, "foo", "1.0", {})
    assert f'add "{name}" = ' in init(ENVIRONMENT.format(channels, spec))
    assert name in store("lock", cwd=init.top, code=2).stderr


def test_an_index_that_replaces_the_others_must_be_the_only_one(store, init, web):
    store.settings.write_text(f'registries.pypi = ["{web.url}/public", "{web.url}/ours"]')
    assert "list only the indexes" in init(f"-i {web.url}/ours\nfoo", code=2)
    init(f"-i {public_index()}\n--extra-index-url {web.url}/ours\nfoo")


def test_the_index_of_the_settings_and_the_hashes_are_honoured(store, init, web):
    add_wheel(web, "foo", "1.0", {})
    digest = sha256(web.files[f"/files/{(file := 'foo-1.0-py3-none-any.whl')}"])
    store.env["TOKEN"] = "hunter2"
    index = with_login(web.url, "me:${TOKEN}")
    assert not init(f"--index-url {index}/\nfoo==1.0 --hash=sha256:{digest}")
    assert locked(store, init.top, "pins") == [file]
    recipe = init.top / "store.toml"
    recipe.write_text(recipe.read_text().replace(digest, "0" * 64))
    assert "does not allow" in store("lock", cwd=init.top, code=1).stderr


def test_find_links_that_pip_has_too_are_honoured(store, init, web):
    add_wheel(web, "foo", "1.0", {})
    write_files(init.top, {name[1:]: data for name, data in web.files.items() if ".whl" in name})
    store.settings.write_text("")
    store.env |= {"PIP_FIND_LINKS": str(init.top / "files"), "PIP_NO_INDEX": "1"}
    init("--no-index\n--find-links files\nfoo")
    assert locked(store, init.top, "pins") == ["foo-1.0-py3-none-any.whl"]


def test_the_channel_of_the_settings_is_honoured_wherever_it_is_locked(store, init, web):
    for name in ("foo", "bar", "baz"):
        add_conda(web, name, "1.0", {})
    web.files |= {f"/conda-forge/label/dev{path}": data for path, data in web.files.items()}
    plain = store.settings.read_text()
    dev = f"{web.url}/conda-forge/label/dev"
    store.settings.write_text(f'{plain}\nchannels.conda-forge-label-dev = "{dev}"')
    specs = f"conda-forge/label/dev::foo, {with_login(dev, 'me:hunter2')}::bar, baz=1.0=0"
    init(ENVIRONMENT.format(dev, specs))
    assert len(locked(store, init.top, "conda-pins")) == 3
    store.settings.write_text(plain)
    assert "conda-forge-label-dev" in store("lock", cwd=init.top, code=2).stderr


@pytest.mark.parametrize(
    ("needs", "tools"),
    [
        (f"foo @ git+{PRIVATE}", ""),
        (f"numpy @ git+{PRIVATE}", ""),
        ("foo", f'uv.sources.foo.git = "{PRIVATE}"'),
        (
            "foo",
            f'uv.sources.foo.index="a"\nuv.index = [{{name="a", url="{PRIVATE}", explicit=true}}]',
        ),
        ("foo", f'poetry.source = [{{ name = "a", url = "{PRIVATE}" }}]'),
    ],
)
def test_new_takes_no_namesake_for_a_requirement_from_elsewhere(store, init, web, needs, tools):
    add_wheel(web, "foo", "1.0", {})
    head = f'[build-system]\nrequires = []\n[project]\nname = "app"\ndependencies = ["{needs}"]'
    write_files(init.top, {"app/pyproject.toml": f"{head}\n[tool]\n{tools}"})
    store("init", cwd=init.top)
    error = store("new", "app", cwd=init.top, code=2).stderr
    assert "lock file cannot hold" in error or "from elsewhere" in error
    assert "hunter2" not in error and not web.requests
    assert not list(init.top.glob("recipes/*.toml"))
