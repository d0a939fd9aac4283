"""Commands to interrupt. Each function sets the scene in the working folder.

It returns the command, and a check that must pass wherever that is cut off.
"""

import contextlib
import hashlib
import io
import os
from pathlib import Path

import cli
from derivations.recipes.lockfile import Pin, render_lock
from derivations.recipes.recipe import Import
from store.base.disk import remove_tree
from tests.support.archives import Link, tar_of
from tests.support.caches import noise
from tests.support.driver import write_files

PUSH = ["push", "top", "--to", "cache", "--key", "key", "--sources"]
TRUST = ["--trust", "key.pub"]
PULL = ["pull", "top", "--from", "cache", *TRUST]


def attempt(*words, root="store"):
    """Run a command in this process, and return its exit code and all that it printed."""
    os.environ["STORE_ROOT"] = root
    with (
        io.TextIOWrapper(buffer := io.BytesIO(), write_through=True) as output,
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        try:
            code = cli.main(words)
        except SystemExit as usage:
            code = usage.code
        return code, buffer.getvalue().decode()


def run(*words, root="store"):
    code, output = attempt(*words, root=root)
    assert code == 0, f"{words}: {output}"
    return output


def _verify():
    run("verify")


def _recipes():
    """`top` gathers `low`, an import with a site, a link and two equal files."""
    paths = '{"paths": [{"_path": "etc/site", "prefix_placeholder": "/opt/placeholder"}]}'
    files = {"info/paths.json": paths, "etc/site": "/opt/placeholder/a", "etc/link": Link("site")}
    data = tar_of(files | {"a": "same", "b": "same"}, "bz2")
    pin = Pin("low", "1", "low.tar.bz2", hashlib.sha256(data).hexdigest())
    head = 'version = "1"\nbare = true\n'
    request = 'import = { registry = "conda", packages = ["low"] }'
    scene = {
        "channel/low.tar.bz2": data,
        "recipes/low.toml": f'name = "low"\n{head}{request}',
        "recipes/low-1.el8_amd64_gcc13.lock": render_lock(Import("conda", ("low",)), [pin]),
        "recipes/top.toml": f'name = "top"\n{head}requires = ["low"]',
        "settings.toml": f'jobs = 1\nregistries.conda = ["{Path.cwd().as_uri()}/channel"]',
    }
    write_files(".", scene)


def _realised():
    _recipes()
    run("realise", "top")
    run("keygen", "key")


def add():
    _recipes()
    write_files("tree", {"a": "same", "d/b": "same", "d/run": "#!/bin/sh"})
    return ["add", "tree", "--name", "data", "--version", "1"], _verify


def init():
    settings = f'registries.conda = ["{Path.cwd().as_uri()}/no-channel"]'
    write_files(".", {"e.yml": "dependencies: [zstd, pip: [six]]", "settings.toml": settings})
    os.makedirs("recipes", exist_ok=True)
    return ["init", "project", "--from", "e.yml"], _whole_or_no_project


def _whole_or_no_project():
    if os.path.exists("project/store.toml"):
        assert "conda-pins.toml" in os.listdir("project/recipes")


def new():
    write_files(".", {"hi/Makefile": "install:\n", "settings.toml": ""})
    os.mkdir("recipes")
    run("init")

    def check():
        assert os.path.exists("recipes/hi.toml") or "hi" not in Path("store.toml").read_text()

    return ["new", "hi"], check


def realise():
    _recipes()
    return ["realise", "top"], _verify


def build():
    """The shell comes from a reference area, so that there is little to set up and verify."""
    _recipes()
    script = "mkdir $out/d; cp a $out/d; echo $out > $out/site"
    recipe = (
        f'name = "app"\nversion = "1"\nsource = [{{ path = "src" }}]\nbuild.script = "{script}"'
    )
    write_files("recipes", {"app.toml": recipe, "src/a": "text"})
    command = ["realise", "app", "--reference", os.environ["SHELL_AREA"]]
    run(*command)
    remove_tree("store/el8_amd64_gcc13")
    remove_tree("store/.store/objects")
    return command, _verify


def push():
    _realised()

    def check():
        code, output = attempt(*PULL, root="other")
        assert code == 0 or "is not in" in output or "has no cache.json" in output, output
        run("verify", root="other")
        remove_tree("other")

    return PUSH, check


def pull():
    _realised()
    run(*PUSH)
    remove_tree("store")
    return PULL, _verify


def _revisions():
    """The cache gets `top`, and three revisions of `data` that share a file."""
    _realised()
    run(*PUSH)
    for number in "123":
        write_files("tree", {"same": noise(2000), "own": noise(2000, number)})
        run("add", "tree", "--name", "data", "--version", number)
        run("push", f"data@{number}", "--to", "cache", "--key", "key")
    remove_tree("store")


def prune():
    _revisions()

    def check():
        run("cache", "verify", "cache", *TRUST, root="other")
        for name in ("data@2", "data@3"):
            run("pull", name, "--from", "cache", *TRUST, root="other")
        remove_tree("other")

    return ["cache", "prune", "cache", "--keep", "2", "--drop", "top", *TRUST], check


def copy():
    _revisions()

    def check():
        code, output = attempt("cache", "verify", "mirror", *TRUST, root="other")
        assert code == 0 or "has no cache.json" in output, output
        remove_tree("other")

    return ["cache", "copy", "cache", "mirror", *TRUST], check


def export():
    """Over an earlier export of less."""
    _realised()
    run("export", "low", "--to", "out")

    def check():
        _verify()
        if os.path.exists("out"):
            run("verify", "./out")

    return ["export", "top", "--to", "out"], check


def archive():
    _realised()
    run("export", "top", "--to", "clean.tar.zst")

    def check():
        if (file := Path("out.tar.zst")).exists():
            assert file.read_bytes() == Path("clean.tar.zst").read_bytes()

    return ["export", "top", "--to", "out.tar.zst"], check


def repair():
    _realised()
    (low,) = Path("store").glob("el8*/*/low/*")
    (low / "etc").chmod(0o755)
    (low / "etc/site").unlink()
    (low / "etc").chmod(0o555)
    known = attempt("verify")

    def check():
        found = attempt("verify")
        assert found == known or found[0] == 0, found[1]

    return ["verify", "--repair"], check


def publish():
    _realised()
    run("publish", "low", "--to", "out", "--view", "now")

    def check():
        # The record comes before the view's link, and in between verify says that the link lags.
        code, output = attempt("verify", "./out")
        assert code == 0 or (": 1 problem" in output and "now does not lead to" in output), output
        assert os.path.exists("out/views/now/init.sh")

    return ["publish", "top", "--to", "out", "--view", "now"], check


def gc():
    _realised()
    run("root", "add", "low")

    def check():
        _verify()
        assert list(Path("store").glob("el8*/*/low/1-*"))

    return ["gc", "--older-than", "0s"], check
