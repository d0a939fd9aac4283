"""Record what commit b30f112 stores, for test_release.py. A release is recorded once.

Run it from this checkout with an empty directory mounted at /mnt, where the tests will mount the
fixtures:
python -m tests.test_formats.record_second_release RELEASED_STORE_COMMAND FIXTURES
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from store.base.disk import remove_tree
from tests.support.archives import tar_of
from tests.support.caches import noise
from tests.support.driver import write_files
from tests.test_formats.frozen import freeze
from tests.test_formats.record_first_release import LOW, RECIPES, TOP

# `stubbed` is the release's own stub, in front of the host's echo.
PROGRAM = '#!/bin/sh\nexec "${0%/*}/stubbed" program low "$@"\n'
STUB = (
    "import sys; from store.objects.launch import program_stub; "
    "from derivations.catalogue import Catalogue; sys.stdout.buffer.write("
    "program_stub(Catalogue([]).platform('el8_amd64_gcc13'), 1, 'bin/.stubbed-real'))"
)
TOP_RECIPE = """
    name = "top"
    version = "1"
    requires = ["low"]
    source = [{ path = "src" }]
    seal.keep-links = ["bin/.stubbed-real"]
    build.script = '''
    cp -r bin private $out; echo $out/private/word >$out/site
    chmod +x $out/bin/stubbed; ln -s /bin/echo $out/bin/.stubbed-real
    '''
    """
LOCK = """{"format":2,
"request":{"registry":"conda","packages":["low"]},
"packages":[
{"name":"low","version":"1","file":"low.tar.bz2","sha256":"%s"}
]}
"""
DIFFERS = (
    "import sys; from store.api import *; from store.cache.verdicts import push_verdict\n"
    "with Context() as context:\n"
    "    path = context.store.peek(sys.argv[1].removeprefix('/mnt/store/'))\n"
    "    push_verdict(context, path.manifest, 'differs', 'cache', 'auditor')"
)


def write_scene(python):
    files = {name: text for name, text in TOP.items() if name != "bin/.program-real"}
    stub = subprocess.check_output([python, "-c", STUB])
    write_files("recipes/top/src", files | {"bin/program": PROGRAM, "bin/stubbed": stub})
    data = tar_of(LOW, "bz2")
    recipes = {"low.toml": RECIPES["low.toml"], "top/recipe.toml": TOP_RECIPE}
    recipes["low-1.el8_amd64_gcc13.lock"] = LOCK % hashlib.sha256(data).hexdigest()
    recipes["extra.toml"] = """
        name = "extra"
        version = "1"
        requires = ["top"]
        build.script = "mkdir $out/bin; echo '#!/bin/echo extra' >$out/bin/extra; chmod +x $out/*/*"
        """
    write_files("recipes", recipes)
    settings = 'registries.conda = ["file:///mnt/channel"]'
    write_files(".", {"channel/low.tar.bz2": data, "settings.toml": settings})


def fill_cache(store, python):
    """`data` gets four releases, of which a prune takes the first and repacks the rest."""
    store("keygen", "key")
    store("keygen", "auditor")
    push = ("--to", "cache", "--key", "key")
    store("push", "low", *push, "--sources")
    store("push", "top", *push)
    releases = []
    for version, word in (("1", "first"), ("1", "second"), ("2", "third"), ("1", "fourth")):
        write_files("data", {"shared": noise(300), "word": word, "own": noise(300, word)})
        added = store("add", "data", "--name", "data", "--version", version)
        releases.append(added)
        store("push", added, *push)
    subprocess.run([python, "-c", DIFFERS, releases[1]], check=True)
    store("audit", "low", "--sign", "--to", "cache", "--key", "auditor", "--reference", "tools")
    store("cache", "prune", "cache", "--keep", "3", "--trust", "key.pub")
    store("gc", *releases)
    for name in ("key.pub", "auditor.pub"):
        Path(name).rename(f"cache/{name}")


def main(command, fixtures):
    def store(*words, cwd=None, **variables):
        options = {"env": os.environ | variables, "cwd": cwd, "text": True}
        return subprocess.check_output([command, *words], **options).strip()

    os.chdir("/mnt")
    os.environ.update(STORE_ROOT="/mnt/store", STORE_CACHE="local-cache", STORE_RECIPES="recipes")
    os.environ.update(STORE_SETTINGS="settings.toml", REAL_PYTHON=sys.executable)
    write_scene(python := Path(command).with_name("python"))
    real = {"STORE_ROOT": "/mnt/tools", "STORE_CACHE": "~/.cache/store"}
    real |= {"STORE_SETTINGS": os.devnull, "STORE_RECIPES": ""}
    store("realise", "shell", **real)
    store("realise", "top", "extra", "--reference", "tools")
    store("root", "add", "top", "--as", "kept")
    fill_cache(store, python)
    store("export", "top", "--to", "export")
    store("publish", "top", "--to", "area", "--view", "now")
    store("publish", "extra", "--reference", "area", "--to", "test-area", "--view", "pr")
    store("gc", "extra")
    # The sandbox's views hold the shell's binaries.
    remove_tree("store/.store/views")
    store("run", "top", "--", "script")
    write_files(".", {"requirements.txt": "six==1.16.0\n"})
    store("init", "project", "--from", "requirements.txt", **real)
    store("lock", cwd="project", **real)
    store("realise", cwd="project", **real)
    freeze("store", f"{fixtures}/store.jsonl", [".store/index", ".store/objects/"])
    for name in ("cache", "export", "area", "test-area", "recipes", "project"):
        freeze(name, f"{fixtures}/{name}.jsonl")


if __name__ == "__main__":
    main(*sys.argv[1:])
