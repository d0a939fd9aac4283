"""A marked secret goes wherever one can go, and comes out nowhere."""

import base64
import gc
import hashlib
import io
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import zstandard

import cli
from store.base.disk import remove_tree
from store.cache.format import signing_keys
from store.commands import command_names
from store.fetch import http
from store.realise.resolve_names import Request, all_steps
from store.registries.download_build_inputs import downloads_of
from tests.support.archives import tar_of
from tests.support.driver import Driver, write_files
from tests.support.routes import RoutedServer, basic, with_login
from tests.support.servers import serving
from tests.support.stores import seed
from tests.test_imports.registries import add_wheel

MARK = "hunter2"
LOGIN = f"me:{MARK}"
# As users paste them, with no percent escapes.
PASTED = [f"http://me:{a}{MARK}@127.0.0.1/f" for a in ("a/", "12/", "a?", "a#")]
PASTED += [f"{LOGIN}@127.0.0.1/f", f"{MARK}@127.0.0.1/f"]


@pytest.fixture
def store(shared_root, shared_cache, tmp_path):
    """A store and a cache of its own, so that all that is new in them is this test's."""
    seed(shared := Driver(shared_root, shared_cache, tmp_path), tmp_path / "store", "shell")
    (downloads := tmp_path / "cache/downloads").mkdir(parents=True)
    with shared.context() as context:
        for step in all_steps(context, Request(["shell"])):
            for download in downloads_of(context, step):
                shutil.copy(download(), downloads)
    yield Driver(tmp_path / "store", tmp_path / "cache", tmp_path)
    remove_tree(str(tmp_path / "store"))


@pytest.fixture
def command(store, capfd, monkeypatch, tmp_path):
    """Runs a command in this process, as that is much quicker, and keeps all that it prints."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(gc, "set_threshold", lambda *_: None)
    monkeypatch.setattr(http, "RETRIES", 0)
    monkeypatch.chdir(write_files(tmp_path / "work", {"tree/file": ""}))
    os.umask(umask := os.umask(0o022))

    def run(*words, code=0, **variables):
        with monkeypatch.context() as patch:
            for name, value in (store.environment() | variables).items():
                patch.setenv(name, str(value))
            try:
                found = cli.main(list(map(str, words)))
            except SystemExit as stop:
                found = stop.code
        run.seen.append((words, text := "".join(capfd.readouterr())))
        assert found in (code if isinstance(code, tuple) else (code,)), text
        return text

    run.seen = []
    yield run
    os.umask(umask)


def source(url, data=b"text", key="url"):
    pin = f'sha256 = "{hashlib.sha256(data).hexdigest()}"' if key == "url" else ""
    return f'source = [{{ {key} = "{url}", {pin or f"commit = {chr(34)}{1:040}{chr(34)}"} }}]\n'


def written_since(start, *folders):
    inodes = set()
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for file in (Path(parent, name) for name in names):
                if file.is_symlink():
                    yield file, os.fsencode(os.readlink(file))
                elif file.is_file() and (status := file.stat()).st_ctime >= start:
                    if status.st_ino in inodes:
                        continue
                    inodes.add(status.st_ino)
                    data = file.read_bytes()
                    if data.startswith(zstandard.FRAME_HEADER):
                        data = (
                            zstandard.ZstdDecompressor()
                            .stream_reader(data, read_across_frames=True)
                            .read()
                        )
                    yield file, data


def test_no_command_prints_or_writes_a_secret(store, command, tmp_path, monkeypatch):
    store.recipe("warm", "true")
    command("realise", "warm")
    start, work = time.time() - 0.1, Path.cwd()
    command("keygen", key := tmp_path / "group.key")
    pem, trust = key.read_text(), f"{key}.pub"
    body = pem.splitlines()[1]
    add_wheel(index := SimpleNamespace(files={}), "secretive", "1.0", {})
    files = index.files | {f"/t/{MARK}-token/a.txt": (data := os.urandom(8).hex().encode())}
    files |= {f"/made-1.{n}.tar.gz": tar_of({"made/Makefile": ""}, "gz") for n in (0, 1)}

    def answer(path, headers):
        path = path.partition("?")[0]
        if headers["Authorization"] != basic(LOGIN):
            return 403
        if path.startswith("/cache/") and (file := work / path[1:]).is_file():
            return file.read_bytes()
        return (302, {"Location": f"gone://{LOGIN}@x/"}) if "odd" in path else files.get(path, 404)

    with serving(RoutedServer(answer)) as server:
        url = with_login(server.url, LOGIN)
        cache, bucket = f"{url}/cache?token={MARK}", f"s3://builds?endpoint={server.url}"
        settings = f"""
            pull-from = ["{cache}"]
            push-to = "{work}/cache"
            trusted-keys = ["{trust}"]
            signing-key = "env:CI_KEY"
            mirrors = {{ "{url}/" = ["{url}/mirror/"] }}
            registries = {{ pypi = ["{url}"], conda = ["{url}/t/{MARK}-token"] }}
        """
        store.settings.write_text(settings)
        store.env = dict.fromkeys(("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"), MARK)
        store.env |= {"AWS_ACCESS_KEY_ID": "me", "AWS_EC2_METADATA_DISABLED": "true", "CI_KEY": pem}
        toml = f'homepage = "{url}/?token={MARK}"\n'
        toml += source(f"{url}/t/{MARK}-token/a.txt?token={MARK}", data)
        store.recipe("secretive", "mkdir $out/bin; cp a.txt $out; env", toml=toml)
        store.recipe("failing", "env; ls -R . /store/job; false", toml=toml)
        wheels = 'bare = true\nimport = {{ registry = "{}", packages = ["{}"] }}'.format
        store.recipe("wheels", toml=wheels("pypi", "secretive"))

        command("realise", "secretive")
        command("realise", "failing", code=1)
        command("lock", "wheels")
        command("fetch", "wheels")
        for name in ("show", "explain", "graph", "sbom", "provenance", "path", "log", "verify"):
            command(name, "secretive")
            command(name, "secretive", "--json")
        command("why", "secretive", "secretive", code=(0, 1))
        command("diff", "secretive", "warm", code=(0, 1))
        command("push", "secretive", "--sources")
        command("pull", "secretive", STORE_ROOT=work / "second")
        for words in (["list", cache], ["verify", cache], ["copy", cache, "mirror"]):
            command("cache", *words)
            command("cache", *words, "--json")
        command("cache", "prune", "mirror", "--keep", "1")
        command("export", "secretive", "--to", "export")
        command("publish", "secretive", "--to", "area", "--view", "all")
        command("retire", "--from", "area", "--dry-run", "--all")
        reports = "--html", "audit.html", "--junit", "audit.xml"
        command("audit", "secretive", "--against", cache, "--sign", *reports, code=(0, 1))
        command("add", "tree", "--name", "tree", "--version", "1", STORE_ROOT=work / "second")
        command("root", "list")
        command("accept", code=2)
        command("gc", "secretive", "--dry-run", code=(0, 1))
        command("gc", "--older-than", "0s", "--dry-run")
        command("doctor", code=(0, 1))
        for words in (["list"], ["list", "--json"], ["schema"], ["completion", "bash"]):
            command(*words)
        for name, package in (("run", "secretive"), ("shell", "failing")):
            done = store(name, package, "--", "true")
            command.seen.append(((name,), done.stdout + done.stderr))
        for line in (f"-i {url}/other", f"six @ {url}/six.zip", f"-r {url}/more.txt", f"--x {url}"):
            (work / "pins.txt").write_text(f"{line}\nsix")
            command("init", "new", "--from", "pins.txt", code=(1, 2))
        (work / "pins.txt").write_text(f"--trusted-host {url}\nsix")
        command("init", "new", "--from", "pins.txt")
        (work / "pins.txt").unlink()
        command("new", f"{url}/made-1.0.tar.gz?token={MARK}", "--recipes", "new/recipes")
        store.recipe("moving", "true", toml=source(f"{url}/made-{{version}}.tar.gz?token={MARK}"))
        command("bump", "moving", "1.1")
        command("bump", "moving", "1.2", code=1)
        command("develop", "moving", "--project", "new")
        command("init", "daily")
        command("install", "pypi:absent", "--project", "daily", code=1)
        command("uninstall", "absent", "--project", "daily", code=2)
        command("activate", "--project", "daily", code=(1, 2))
        command("migrate", "--project", "daily")
        command("outdated", "wheels")
        command("report", "secretive", "failing", code=1)
        command("history", "secretive", "--from", cache)
        command("rollback", "secretive", "--from", "cache", code=(1, 2))
        command("scan", cache, "--advisories", f"{url}/osv.zip?token={MARK}", code=(1, 2))
        assert {words[0] for words, _ in command.seen} == set(command_names())

        for text in (pem, body, base64.b64encode(pem.encode()).decode()):
            command("push", "secretive", f"--key={text}", code=2)
        command("push", "secretive", *f"--key={pem}".split(), code=2)
        command("pull", "secretive", f"--trust={pem}", code=2)
        command("push", "secretive", code=2, CI_KEY=pem[:-20])
        command("push", "secretive", "--to", bucket, code=1)
        for place in (f"{url}/gone", f"{url}/odd", f"s3://{LOGIN}@builds", *PASTED):
            command("pull", "failing", "--from", place, code=(1, 2))
            command("push", "secretive", "--to", place, code=2)
            command("cache", "copy", place, "mirror", code=(1, 2))
            command("cache", "prune", place, code=2)
            command("new", place, code=(1, 2))
            command("audit", "failing", "--against", place, code=(2, 3))
            command("realise", "failing", "--cluster", place, code=2)
            for kind in ("url", "git"):
                store.recipe("lost", "true", toml=f"bare = true\n{source(place, b'', kind)}")
                command("fetch", "lost", code=(1, 2))
            store.recipe("lost", toml=wheels("pypi", f"six @ {place}"))
            command("lock", "lost", code=2)
        command("show", url, code=2)
        command("list", "--what", url, code=2)
        store.recipe("lost", toml=wheels("conda", "six"))
        command("lock", "lost", code=1)
        for place in PASTED:
            store.recipe("lost", "true", toml=f'homepage = "{place}"')
            command("sbom", "lost", code=2)
            for line in (
                f'registries.pypi = ["{place}"]',
                f'registries.pypi = ["{url}"]\nmirrors."{server.url}" = ["{place}"]',
            ):
                store.settings.write_text(line)
                command("lock", "wheels", code=2)
            store.settings.write_text(f'push-to = "{place}"')
            command("push", "secretive", code=2)
            store.settings.write_text("")
            command("lock", "wheels", code=2, PIP_INDEX_URL=place)
        command("pull", "warm", "--from", url, "--trust", trust, code=2, http_proxy=PASTED[0])
        store.settings.write_text(f"signing-key = '''{pem}'''")
        command("push", "secretive", "--to", "cache", code=2)

    secrets = [MARK, basic(LOGIN).split()[1], body[22:]]
    assert not [(w, text) for w, text in command.seen if any(s in text for s in secrets)]
    found = dict(written_since(start, store.root, store.cache, work))
    found |= {file: file.read_bytes() for file in store.recipes.rglob("*.lock")}
    assert {".lock", ".xml", ".html", ".log"} <= {file.suffix for file in found}
    assert not [file for file, data in found.items() if any(s.encode() in data for s in secrets)]


def test_a_key_can_come_from_a_variable_or_from_stdin(tmp_path, monkeypatch):
    id = signing_keys.generate_key(str(file := tmp_path / "key"))
    monkeypatch.setenv("CI_KEY", file.read_text().strip())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(file.read_bytes())))
    # An audit loads its key twice.
    for name in ("env:CI_KEY", "-", "-"):
        assert signing_keys.key_id(signing_keys.load_signing_key(name).public_key()) == id


def test_control_characters_stay_text(store, command):
    toml = r'description = "a\u001b[2Jb"' + "\n" + r'homepage = "a\u0001b"'
    store.recipe("controls", r"mkdir $out/lib; touch $out/lib/lib{$'\e',}x.so", toml=toml)
    command("publish", "controls", "--to", "area")
    (tool,) = Path("area").rglob("controls.xml")
    # XML can't hold that name, and an escaped one would name no file.
    assert [lib.get("name") for lib in ElementTree.parse(tool).iter("lib")] == ["x"]
    assert r"a\x1b[2Jb" in command("list", "controls")
    assert r"a\x1bb" in command("show", "a\x1bb", code=2)
    assert not [text for _, text in command.seen if "\x1b" in text]
