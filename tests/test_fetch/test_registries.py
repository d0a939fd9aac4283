"""Indexes are found and read as pip and apt do it."""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from derivations.errors import InputError
from store import api
from store.errors import StoreError
from store.fetch import http
from store.lock.write_lock_files import lock
from store.progress import LineReporter
from store.registries.debian import apt_settings
from store.registries.interface import registry_named
from store.settings import Settings
from tests.support.driver import write_files
from tests.support.routes import behind_login, with_login
from tests.test_imports.registries import add_wheel


@pytest.fixture(autouse=True)
def no_pip_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(http, "RETRIES", 0)


@pytest.fixture
def files():
    """A static index with one wheel, by path."""
    add_wheel(index := SimpleNamespace(files={}), "pyyaml", "6.0", {})
    return index.files


@pytest.fixture
def static(serve, files):
    return serve(lambda path, _: files.get(path, 404))


@pytest.fixture
def locked(empty_store):
    """Locks PyYAML, fetches it into another cache, and gives the versions."""

    def locked(*indexes, **settings):
        toml = 'bare = true\nimport = { registry = "pypi", packages = ["PyYAML"] }'
        empty_store.recipe("wheels", toml=toml)
        settings["registries"] = {"pypi": indexes}
        with empty_store.context(**settings) as context:
            context.reporter = LineReporter()
            (file,) = lock(context, api.Request(["wheels"]), update_all=True)
        with empty_store.context(**settings, cache=f"{empty_store.cache}-2") as context:
            assert len(api.fetch(context, api.Request(["wheels"]))) == 1
        return [pin["version"] for pin in json.loads(Path(file).read_text())["packages"]]

    return locked


def test_a_working_mirror_stands_in_for_an_index_that_is_down(serve, static, locked):
    down = serve(lambda *_: 502)
    assert locked(down.url, mirrors={down.url: (static.url,)}) == ["6.0"]
    assert not down.requests


def test_403_means_absent_only_from_an_index_that_lets_us_in(serve, static, locked):
    bucket = serve(lambda path, _: b"<html>" if path == "/" else 403)
    assert locked(static.url, bucket.url) == ["6.0"]
    with pytest.raises(StoreError, match="HTTP 403"):
        locked(static.url, serve(lambda *_: 403).url)


def test_a_mirror_that_is_down_and_places_that_are_not_there_are_named(
    serve, static, locked, capsys, monkeypatch, tmp_path
):
    down = serve(lambda *_: 502)
    monkeypatch.setenv("PIP_INDEX_URL", static.url)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", str(tmp_path / "index"))
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "links"))
    assert locked(mirrors={static.url: (down.url,)}) == ["6.0"]
    said = capsys.readouterr().err
    assert f"cannot read {down.url}, so {static.url} is used instead" in said
    assert "/index does not exist" in said and "/links, of pip's find-links, does not" in said


def test_an_index_that_is_down_fails_the_lock(serve, static, locked):
    with pytest.raises(StoreError, match="HTTP 502"):
        locked(static.url, serve(lambda *_: 502).url)


def test_relative_links_rest_on_the_address_after_redirects(serve, static, locked):
    moved = serve(lambda path, _: (301, {"Location": static.url + path.removeprefix("/a/b")}))
    assert locked(f"{moved.url}/a/b") == ["6.0"]
    assert {path for path, _ in moved.requests} == {"/a/b/pyyaml/"}


@pytest.mark.parametrize("same_server", [True, False])
def test_an_indexs_login_goes_to_its_own_server_only(serve, files, static, locked, same_server):
    private = serve(behind_login("me:key", files))
    host = private if same_server else static
    files["/pyyaml/"] = files["/pyyaml/"].replace(b"..", host.url.encode())
    assert locked(with_login(private.url, "me:key")) == ["6.0"]
    assert not any(headers["Authorization"] for _, headers in static.requests)


def test_no_index_and_find_links_are_honoured(static, locked, monkeypatch, tmp_path):
    wheels = SimpleNamespace(files={})
    add_wheel(wheels, "PyYAML", "5.0", {})
    add_wheel(wheels, "other", "9.0", {})
    write_files(tmp_path, {name[1:]: data for name, data in wheels.files.items() if "." in name})
    monkeypatch.setenv("PIP_INDEX_URL", static.url)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(InputError, match="no-index, and give no find-links"):
        locked()
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "files"))
    assert locked() == ["5.0"]
    assert not static.requests
    monkeypatch.setenv("PIP_NO_INDEX", "false")
    assert locked() == ["6.0"]
    monkeypatch.setenv("PIP_NO_INDEX", "yes")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{static.url}/pyyaml/")
    assert locked() == ["6.0"]


def test_only_debians_own_enabled_archives_are_taken_from_apt(monkeypatch, tmp_path):
    one_line = """
        deb [arch=amd64] https://docker.test/linux/debian bookworm stable
        deb [signed-by=/etc/vendor.gpg] https://vendor.test/debian bookworm main
        # deb https://comment.test/debian bookworm main
        deb-src https://sources.test/debian bookworm main
        deb https://first.test/debian/ bookworm main contrib # ours
    """
    stanzas = """
        Types: deb
        URIs: https://off.test/debian
        Components: main
        Enabled: no

        Types: deb deb-src
        # A comment ends no stanza.
        URIs: https://second.test/debian
         https://third.test/debian
        Components: main
        Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg
    """
    write_files(tmp_path, {"sources.list": one_line, "sources.list.d/a.sources": stanzas})
    monkeypatch.setattr(apt_settings, "APT_DIRECTORY", str(tmp_path))
    found = registry_named("debian").places(Settings()).urls
    assert [address.host for address in found] == ["first.test", "second.test", "third.test"]


@pytest.mark.skipif(not shutil.which("apt-config"), reason="needs apt")
def test_apts_lists_are_those_that_its_settings_name(monkeypatch, tmp_path):
    files = {
        "apt.conf": f'Dir::Etc "{tmp_path}";',
        "sources.list": "deb https://a.test/debian s main",
    }
    monkeypatch.setenv("APT_CONFIG", str(write_files(tmp_path, files) / "apt.conf"))
    assert [url.host for url in registry_named("debian").places(Settings()).urls] == ["a.test"]
