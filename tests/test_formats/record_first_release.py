"""Record what commit 1ef45f2 stores, for test_release.py. A release is recorded once.

Run it with an empty folder mounted at /mnt, where the tests will mount the fixtures:
python -m tests.test_formats.record_first_release RELEASED_STORE_COMMAND FIXTURES
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from derivations.lockfile import Pin, render_lock
from derivations.recipe import Import

from store.base.disk import remove_tree
from tests.support.archives import tar_of
from tests.support.driver import write_files
from tests.test_formats.frozen import freeze

# The interpreters, the compiler and the ELF program are stand-ins, so that all is text.
LOW = {
    "info/paths.json": '{"paths": [{"_path": "etc/site", "prefix_placeholder": "/opt/was"}]}',
    "etc/site": "/opt/was/etc/word",
    "etc/word": "low",
    "bin/say": '#!/bin/sh\nexec /bin/sh "$@"\n',
    "bin/python3": '#!/bin/sh\nexport PYTHONPATH="${0%/*}/../lib/python3.12/site-packages"\n'
    'exec "$REAL_PYTHON" -B "$@"\n',
    "lib/python3.12/site-packages/low.py": "WORD = 'low'\n",
}
TOP = {
    "bin/script": '#!/usr/bin/env say\necho script "$(cat "$LOW_WORD")" "$@"\n',
    "bin/snake": "#!/usr/bin/env python3\nimport low, sys\nprint('snake', low.WORD, sys.argv[1])\n",
    "bin/.program-real": '#!/bin/sh\necho program "$(IFS=:; for d in $LD_LIBRARY_PATH; do '
    'cat "$d/word" && break; done 2>/dev/null)" "$@"\n',
    "private/word": "low",
}
RECIPES = {
    "low.toml": """
        name = "low"
        version = "1"
        bare = true
        import = { registry = "conda", packages = ["low"] }
        environment = { LOW_WORD = "$prefix/etc/word", A_PATH = ["$prefix/etc"] }
        """,
    "cc.toml": """
        name = "cc"
        version = "1"
        toolchain.compilers = ["bin/cc"]
        build.script = "mkdir $out/bin; echo '#!/bin/sh' >$out/bin/cc; chmod +x $out/bin/cc"
        """,
    "top/recipe.toml": """
        name = "top"
        version = "1"
        requires = ["low"]
        build-requires = ["cc"]
        source = [{ path = "src" }]
        build.script = "ccache -z; cp -r bin private $out; echo $out/private/word >$out/site"
        """,
}


def write_scene(command):
    code = "import store.views.launchers as m; print(m.program_trampoline(*%r).decode(), end='')"
    python = [Path(command).with_name("python"), "-c", code % (("bin/program", ["private"]),)]
    write_files("recipes/top/src", TOP | {"bin/program": subprocess.check_output(python)})
    data = tar_of(LOW, "bz2")
    pin = Pin("low", "1", "low.tar.bz2", hashlib.sha256(data).hexdigest())
    lock = render_lock(Import("conda", ("low",)), [pin])
    write_files("recipes", RECIPES | {"low-1.el8_amd64_gcc13.lock": lock})
    settings = 'registries.conda = ["file:///mnt/channel"]'
    write_files(".", {"channel/low.tar.bz2": data, "settings.toml": settings})


def main(command, fixtures):
    def store(*words, **variables):
        subprocess.run([command, *words], env=os.environ | variables, check=True)

    os.chdir("/mnt")
    os.environ.update(STORE_ROOT="store", STORE_CACHE="local-cache", STORE_RECIPES="recipes")
    os.environ.update(STORE_SETTINGS="settings.toml", REAL_PYTHON=sys.executable)
    write_scene(command)
    store(
        "realise", "cc", STORE_ROOT="tools", STORE_CACHE="~/.cache/store", STORE_SETTINGS=os.devnull
    )
    store("realise", "top", "--reference", "tools")
    # The sandbox's views hold the shell's binaries.
    remove_tree("store/.store/views")
    store("run", "top", "--", "script")
    store("root", "add", "top", "--as", "kept")
    store("keygen", "key")
    store("push", "top", "--to", "cache", "--key", "key")
    Path("key.pub").rename("cache/key.pub")
    store("export", "top", "--to", "export")
    store("publish", "top", "--to", "area", "--view", "now")
    freeze("store", f"{fixtures}/store.jsonl", [".store/index", ".store/objects/"])
    # One of ccache's 256 directories shows its layout.
    (compiled,) = Path("local-cache/compile").iterdir()
    for shard in [*compiled.glob("[1-9a-f]"), *compiled.glob("0/[1-9a-f]")]:
        remove_tree(str(shard))
    for name in ("cache", "export", "area", "local-cache", "recipes"):
        freeze(name, f"{fixtures}/{name}.jsonl")


if __name__ == "__main__":
    main(*sys.argv[1:])
