"""Git commits as sources."""

import base64
import os
import tarfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from derivations.file_hashing import file_digest
from tests.support.driver import output_of, write_files
from tests.support.servers import serving


def git(folder, *words):
    options = ["user.name=test", "user.email=test@example.org", "protocol.file.allow=always"]
    flags = [word for option in options for word in ("-c", option)]
    return output_of("git", *flags, *words, cwd=folder, env={"PATH": os.environ["PATH"]})


def commit(folder, files):
    git(write_files(folder, files), "init", "--quiet")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "-m", "change")
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture
def wanted(tmp_path):
    """A commit of the repository `outer`, whose submodule has a submodule."""
    commit(tmp_path / "innermost", {"deep.txt": "deep\n"})
    commit(tmp_path / "inner", {"inner.txt": "inner\n"})
    git(tmp_path / "inner", "submodule", "add", "../innermost", "deep")
    commit(tmp_path / "inner", {})
    commit(tmp_path / "outer", {".gitattributes": "*.txt filter=loud\n*.bat eol=crlf\n"})
    git(tmp_path / "outer", "submodule", "add", "--name", "a.name", "../inner", "a dir/sub")
    git(tmp_path / "outer", "config", "-f", ".gitmodules", "submodule.a.name.update", "none")
    wanted = commit(tmp_path / "outer", {"outer.txt": "$Id$\n", "run.bat": "bat\n"})
    later = commit(tmp_path / "outer", {"outer.txt": "later\n"})
    git(tmp_path / "outer", "branch", "wanted", wanted)
    git(tmp_path / "outer", "update-ref", f"refs/replace/{wanted}", later)
    return wanted


def cloned(store, url, wanted):
    toml = f'source = [{{ git = "{url}", commit = "{wanted}" }}]'
    script = (
        "cat outer.txt run.bat a*/sub/*.txt a*/sub/deep/* >$out/text; find -name .git >>$out/text"
    )
    store.recipe("cloned", script, toml=toml)


TEXT = b"$Id$\nbat\r\ninner\ndeep\n"
SETTINGS = """
    [core]
    autocrlf = true
    eol = crlf
    hooksPath = {home}/template/hooks
    sparseCheckout = true
    [init]
    templateDir = {home}/template
    [filter "loud"]
    smudge = tr a-z A-Z
    [submodule]
    active = nothing
    [submodule "a.name"]
    update = none
    url = {home}/nowhere
    [remote "origin"]
    fetch = +refs/replace/*:refs/replace/*
"""


def test_the_users_settings_reach_neither_a_commit_nor_its_archive(store, wanted, tmp_path):
    cloned(store, f"file://{tmp_path}/outer", wanted)
    store.cache = tmp_path / "plain"
    store("fetch", "cloned")
    (plain,) = store.cache.glob("downloads/*.tar")

    home, hook = tmp_path / "home", "#!/bin/sh\ntouch .git/../hooked"
    files = {".gitconfig": SETTINGS.format(home=home), ".config/git/ignore": "*.txt"}
    files |= dict.fromkeys((".config/git/attributes", "template/info/attributes"), "* ident")
    files |= {f"template/hooks/{name}": hook for name in ("post-checkout", "reference-transaction")}
    write_files(home, files | {"template/info/sparse-checkout": "run.bat"})
    store.env = {"HOME": str(home), "XDG_CONFIG_HOME": f"{home}/.config"}
    store.env |= {"GIT_CONFIG_PARAMETERS": "'filter.loud.smudge=rev'", "GIT_NAMESPACE": "other"}
    store.env |= {"GIT_CONFIG_SYSTEM": f"{home}/.gitconfig", "GIT_TEMPLATE_DIR": f"{home}/template"}
    store.env |= dict.fromkeys(("GIT_DIR", "GIT_OBJECT_DIRECTORY"), f"{tmp_path}/inner/.git")
    store.cache = tmp_path / "own"
    store("fetch", "cloned", umask=0o077)
    assert (store.cache / "downloads" / plain.name).read_bytes() == plain.read_bytes()
    (tmp_path / "outer").rename(tmp_path / "gone")
    assert (store.realise("cloned") / "text").read_bytes() == TEXT


def test_an_earlier_releases_archive_is_not_used(store, wanted, tmp_path):
    store.cache = tmp_path / "cache"
    old = write_files(store.cache, {"downloads/locks/x": ""}) / f"downloads/git-{wanted}.tar"
    with tarfile.open(old, "w") as tar:
        tar.add(tmp_path / "outer/outer.txt", "source/outer.txt")
    old.with_suffix(".tar.blake3").write_text(file_digest(str(old)))
    cloned(store, f"{tmp_path}/outer", wanted)
    assert (store.realise("cloned", "--clean") / "text").read_bytes() == TEXT


def test_the_users_login_proxy_and_other_address_serve_submodules_too(store, wanted, tmp_path):
    class Proxy(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != f"Basic {base64.b64encode(b'me:pass').decode()}":
                self.send_response(401)
                self.send_header("WWW-Authenticate", "Basic")
                return self.end_headers()
            return super().do_GET()

        def translate_path(self, path):
            name, _, rest = path.removeprefix(f"{url}/real/").partition("?")[0].partition("/")
            return f"{tmp_path}/{name}/.git/{rest}" if path.startswith(url) else ""

    for name in ("outer", "inner", "innermost"):
        git(tmp_path / name, "update-server-info")
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Proxy)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        settings = f"""
            [http]
            proxy = {url}
            [url "{url}/real/"]
            insteadOf = {url}/named/
            [credential]
            helper = "!f() {{ echo username=me; echo password=pass; }}; f"
        """
        home = write_files(tmp_path / "home", {".gitconfig": settings})
        store.env = {"HOME": str(home), "no_proxy": "", "NO_PROXY": ""}
        store.cache = tmp_path / "cache"
        cloned(store, f"{url}/named/outer", wanted)
        assert (store.realise("cloned", "--clean") / "text").read_bytes() == TEXT

        # A server's repository must not bring in one of this machine.
        git(tmp_path / "outer", "submodule", "add", tmp_path / "inner", "local")
        cloned(store, f"{url}/named/outer", commit(tmp_path / "outer", {}))
        git(tmp_path / "outer", "update-server-info")
        assert "'file' not allowed" in store("fetch", "cloned", code=1).stderr


def test_a_submodule_with_no_address_is_an_error(empty_store, tmp_path):
    commit(tmp_path / "repo/nested", {"a": ""})
    cloned(empty_store, tmp_path / "repo", commit(tmp_path / "repo", {}))
    assert "nested" in empty_store("fetch", "cloned", code=1).stderr


def test_an_unknown_commit_is_named(empty_store, tmp_path):
    commit(tmp_path / "repo", {"a": ""})
    toml = f'bare = true\nsource = [{{ git = "{tmp_path}/repo", commit = "{"1" * 40}" }}]'
    empty_store.recipe("lost", "true", toml=toml)
    assert f"cannot fetch the commit {'1' * 40}" in empty_store("fetch", "lost", code=1).stderr
