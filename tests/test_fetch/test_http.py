"""Proxies, logins and retries hold on each hop of a request."""

import hashlib
import signal

import pytest

from derivations.url_parsing import split_address
from store.cache.format.signing_keys import generate_key
from store.fetch import http
from store.fetch.downloads import UnavailableError, downloads_for
from store.progress import LineReporter
from tests.support.routes import basic, behind_login, with_login
from tests.test_fetch.test_git import commit, git


@pytest.fixture
def read(empty_store):
    def read(url):
        with empty_store.context() as context:
            context.reporter = LineReporter()
            return downloads_for(context).read(split_address(url))

    return read


def redirecting(to):
    return lambda *_: (302, {"Location": to})


def test_a_long_retry_after_is_capped_and_told(serve, read, monkeypatch, capsys):
    monkeypatch.setattr(http, "MAX_WAIT_SECONDS", 0.1)
    answers = [(429, {"Retry-After": "3600"}), (503, {"Retry-After": "soon"}), b"data"]
    assert read(serve(lambda *_: answers.pop(0)).url) == b"data"
    assert "HTTP 429, and asks to wait 1 h 0 min; retrying in 0.1 s" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["fetch", "pull"])
def test_ctrl_c_ends_the_wait(serve, empty_store, tmp_path, command):
    busy = serve(lambda *_: (429, {"Retry-After": "3600"}))
    source = f'source = [{{ url = "{busy.url}/f", sha256 = "{"0" * 64}" }}]'
    empty_store.recipe("busy", "true", toml=f"bare = true\n{source}")
    generate_key(key := str(tmp_path / "key"))
    flags = ["--from", busy.url, "--trust", f"{key}.pub"] if command == "pull" else []
    process = empty_store.start(command, "busy", *flags)
    assert any("retrying in 30.0 s" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert (process.returncode, len(busy.requests)) == (130, 1)


@pytest.mark.parametrize("proxied", ["first", "second"])
def test_each_hop_has_its_own_proxy(serve, read, monkeypatch, proxied):
    second = serve(lambda *_: 403 if proxied == "second" else b"data")
    first = serve(redirecting(f"{second.url}/f"))
    proxy = serve(lambda path, _: b"data" if proxied == "second" else first.answer())
    direct = second if proxied == "first" else first
    # requests compares an IP address without its port, so only one hop goes by that.
    direct.url = direct.url.replace("127.0.0.1", "localhost")
    first.answer = redirecting(f"{second.url}/f")
    monkeypatch.setenv("http_proxy", with_login(proxy.url, "me:p%2Fw"))
    monkeypatch.setenv("no_proxy", "localhost")
    assert read(f"{first.url}/f") == b"data"
    assert [headers["Proxy-Authorization"] for _, headers in proxy.requests] == [basic("me:p/w")]
    assert [headers["Proxy-Authorization"] for _, headers in direct.requests] == [None]


def test_each_hop_has_its_own_login(serve, read, monkeypatch, tmp_path):
    second = serve(behind_login("other:key", {"/f": b"data"}))
    moves = {"/a": (302, {"Location": "/b"}), "/b": (302, {"Location": f"{second.url}/f"})}
    start = with_login(serve(behind_login("me:pä ss", moves)).url, "me:pä ss") + "/a"
    monkeypatch.setenv("NETRC", str(netrc := tmp_path / "netrc"))
    with pytest.raises(UnavailableError, match="401"):
        read(start)
    assert second.requests[0][1]["Authorization"] is None
    netrc.write_text("machine 127.0.0.1 login other password key\n")
    assert read(start) == b"data"


def test_an_index_that_declares_too_much_is_refused_unread(serve, read):
    server = serve(lambda *_: (200, {"Content-Length": (1 << 30) + 1}))
    with pytest.raises(UnavailableError, match=r"it is over 1\.1 GB"):
        read(server.url)
    assert len(server.requests) == 1


def test_a_login_serves_git_and_is_not_saved(serve, empty_store, tmp_path):
    wanted = commit(repo := tmp_path / "repo", {"a": "text"})
    git(repo, "update-server-info")
    files = {f"/{p.relative_to(repo)}": p.read_bytes() for p in repo.rglob("*") if p.is_file()}
    answer = behind_login("me:p/w $x", files)
    challenge = 401, {"WWW-Authenticate": 'Basic realm="git"'}
    server = serve(lambda p, h: challenge if (a := answer(p.split("?")[0], h)) == 401 else a)
    (tmp_path / "config").write_text(f"[credential]\nhelper = store --file {tmp_path}/saved")
    empty_store.env["GIT_CONFIG_GLOBAL"] = str(tmp_path / "config")
    url = with_login(server.url, "me:p%2Fw%20$x") + "/.git"
    source = f'source = [{{ git = "{url}", commit = "{wanted}" }}]'
    empty_store.recipe("private", "true", toml=f"bare = true\n{source}")
    assert wanted in empty_store("fetch", "private").stdout
    assert not (tmp_path / "saved").exists()


def test_a_mirror_gets_its_own_login_and_not_the_originals(serve, empty_store):
    mirror = serve(behind_login("mine:key", {"/m/f": b"data"}))
    original = serve(lambda *_: 502)
    mirrors = {f"{original.url}/": (with_login(mirror.url, "mine:key") + "/m/",)}
    url = split_address(with_login(original.url, "theirs:other") + "/f")
    with empty_store.context(mirrors=mirrors) as context:
        downloads_for(context).get(hashlib.sha256(b"data").hexdigest(), [url], "f", "")
    assert not original.requests


def test_each_retry_is_told_with_its_cause(web, read, monkeypatch, capsys):
    monkeypatch.setattr(http, "SILENCE_SECONDS", 0.5)
    web.files["/f"], web.faults = b"data", ["stall", "mute", 503, "cut"]
    assert read(f"{web.url}/f?token=hunter2") == b"data"
    said = capsys.readouterr().err
    causes = ["sent nothing for 0.5 s", "sent nothing for 0.5 s", "HTTP 503", "broke off"]
    for cause, line in zip(causes, said.splitlines(), strict=True):
        assert f"{cause}; retrying" in line
    assert "hunter2" not in said
