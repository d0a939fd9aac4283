"""Credentials are used, and end up nowhere."""

import base64
import hashlib
from pathlib import Path


def test_they_reach_no_build_log_manifest_or_message(store, web):
    web.files["/a.txt"] = data = f"served at {web.url}".encode()
    url = f"{web.url}/a.txt?token=hunter2".replace("//", "//me:hunter2@")
    source = f'source = [{{ url = "{url}", sha256 = "{hashlib.sha256(data).hexdigest()}" }}]'
    script = "ls -R . /store/job; cat /proc/self/environ; echo > $out/file"
    store.recipe("logged-in", script, toml=source)
    store.env = {"AWS_SECRET_ACCESS_KEY": "hunter2", "PIP_EXTRA_INDEX_URL": url}
    done = store("realise", "logged-in")
    login = base64.b64encode(b"me:hunter2").decode()
    assert web.requests[0][1]["Authorization"] == f"Basic {login}"
    location = Path(done.stdout.strip())
    texts = [file.read_text("latin-1") for file in location.rglob("*") if file.is_file()]
    texts += [done.stderr, store("show", "logged-in", "--json").stdout]
    texts += [log := store("log", "logged-in").stdout]
    assert "a.txt" in log
    assert not [text for text in texts if "hunter2" in text or login in text]
