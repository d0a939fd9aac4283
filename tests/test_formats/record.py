"""Write the fixtures of a new format version. Those of a released one are never written again.

In an empty folder whose path may be published, with SHELL_AREA naming a store that has `shell`:
python -m tests.test_formats.record FIXTURES
"""

import json
import os
import sys
from pathlib import Path

import lmdb

from store.cache.format.audit_verdicts import push_verdict
from store.context import Context
from store.objects.store_path import list_paths
from tests.test_faults.scenarios import build, run
from tests.test_formats.frozen import freeze


def main(fixtures):
    os.environ.update(STORE_CACHE="downloads", STORE_RECIPES="recipes")
    os.environ.update(STORE_SETTINGS="settings.toml")
    run(*build()[0], "top")
    run("root", "add", "top", "--as", "kept")
    run("keygen", "key")
    run("push", "top", "--to", "cache", "--key", "key", "--sources")
    with Context() as context:
        for path in list_paths(context.store.root):
            if path.name == "low":
                push_verdict(context, path.manifest, "imported", "cache", "key")
    Path("key.pub").rename("cache/key.pub")
    run("export", "top", "--to", "export")
    run("publish", "top", "--to", "area", "--view", "now")
    derived = ("current", "index", "layers", "locks", "logs", "objects", "used", "views", "work")
    freeze("store", f"{fixtures}/store.jsonl", [f".store/{name}" for name in derived])
    for name in ("cache", "export", "area"):
        freeze(name, f"{fixtures}/{name}.jsonl")
    with lmdb.open("store/.store/index", lock=False) as index, index.begin() as transaction:
        rows = {key.decode(): value.hex() for key, value in transaction.cursor()}
    Path(fixtures, "index.json").write_text(json.dumps(rows, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
