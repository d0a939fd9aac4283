"""Commands to interrupt. Each function sets up the working directory, and returns a `Scene`."""

import contextlib
import hashlib
import io
import os
import random
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cli
from derivations.recipes.lockfile import Pin, render_lock
from derivations.recipes.recipe import Import
from store.base.disk import remove_tree
from tests.support.archives import Link, tar_of
from tests.support.driver import write_files

PUSH = ["push", "top", "--to", "cache", "--key", "key", "--sources"]
TRUST = ["--trust", "key.pub"]
PULL = ["pull", "top", "--from", "cache", *TRUST]


class Scene(NamedTuple):
    command: list[str]
    # It must pass wherever the command is cut off.
    check: Callable[[], object]
    # What the user does after the fault, if that is not simply the same command.
    again: Callable[[], object] | None = None
    # Whether the command has done what it is for.
    result: Callable[[], object] = lambda: True
    # It is called when the scene has been copied, before the command starts.
    before: Callable[[], object] = lambda: None


def in_child(function):
    if not (child := os.fork()):
        try:
            os._exit(function())
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def attempt(*words, root="store"):
    """Run a command in this process, and return its exit code and all that it printed."""
    os.environ["STORE_ROOT"] = root
    with (
        io.TextIOWrapper(buffer := io.BytesIO(), write_through=True) as output,
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        try:
            sys.argv[1:] = words
            code = cli.main()
        except SystemExit as usage:
            code = usage.code
        return code, buffer.getvalue().decode()


def run(*words, root="store"):
    if "--" in words:
        # The command after it takes the place of the process.
        assert in_child(lambda: print(attempt(*words), file=sys.stderr) or 1) == 0
        return ""
    code, output = attempt(*words, root=root)
    assert code == 0, f"{words}: {output}"
    return output


def verify():
    run("verify")


def _pin(name, files, version="1"):
    """Put a conda package with `files` into the channel."""
    data = tar_of({"info/paths.json": '{"paths": []}'} | files, "bz2")
    digest = hashlib.sha256(data).hexdigest()
    write_files("channel", {(file := f"{name}-{digest[:8]}.tar.bz2"): data})
    return Pin(name, version, file, digest)


def import_of(name, files, version="1", more="", package="", others=()):
    """Write the recipe and the lock file of an import of one package, and of the pins `others`."""
    pins = [_pin(package or name, files, version), *others]
    request = Import("conda", tuple(pin.name for pin in pins))
    table = f'import = {{ registry = "conda", packages = {list(request.packages)} }}'
    recipe = f'name = "{name}"\nversion = "{version}"\nbare = true\n{more}\n{table}'
    lock = f"{name}-{version}.el8_amd64_gcc13.lock"
    write_files("recipes", {f"{name}.toml": recipe, lock: render_lock(request, pins)})


def _recipes(others=()):
    """`top` gathers `low`, an import with a site, a link and two equal files."""
    paths = '{"paths": [{"_path": "etc/site", "prefix_placeholder": "/opt/placeholder"}]}'
    files = {"info/paths.json": paths, "etc/site": "/opt/placeholder/a", "etc/link": Link("site")}
    import_of("low", files | {"a": "same", "b": "same"}, others=others)
    scene = {
        "recipes/top.toml": 'name = "top"\nversion = "1"\nbare = true\nrequires = ["low"]',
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
    return Scene(["add", "tree", "--name", "data", "--version", "1"], verify)


def init():
    settings = f'registries.conda = ["{Path.cwd().as_uri()}/no-channel"]'
    write_files(".", {"e.yml": "dependencies: [zstd, pip: [six]]", "settings.toml": settings})
    os.makedirs("recipes", exist_ok=True)
    return Scene(["init", "project", "--from", "e.yml"], _whole_or_no_project)


def _whole_or_no_project():
    if os.path.exists("project/store.toml"):
        assert "conda-pins.toml" in os.listdir("project/recipes")


def new():
    write_files(".", {"hi/Makefile": "install:\n", "settings.toml": ""})
    os.mkdir("recipes")
    run("init")

    def check():
        assert os.path.exists("recipes/hi.toml") or "hi" not in Path("store.toml").read_text()

    return Scene(["new", "hi"], check)


def realise():
    _recipes()
    return Scene(["realise", "top"], verify)


def layers():
    """The import gains a package, and takes its first one from a layer."""
    _recipes()
    run("realise", "low")
    _recipes([_pin("more", {"c": "same", "d": "more"})])
    return Scene(["realise", "low"], verify)


def _small_shell():
    """Put a few of the real shell's files into a reference area. Returns the flags to use it."""
    _recipes()
    (real,) = Path(os.environ["SHELL_AREA"]).glob("*/*/shell/*")
    names = ["bin/bash", "bin/mkdir", "lib/libreadline.so.8", "lib/libtinfo.so.6"]
    glibc = ("ld-linux-x86-64.so.2", "libc.so.6", "libdl.so.2")
    names += [f"x86_64-conda-linux-gnu/sysroot/lib64/{name}" for name in glibc]
    import_of("shell", {name: (real / name).read_bytes() for name in names})
    run("realise", "shell", root="../area")
    remove_tree("channel")
    remove_tree("downloads")
    return ["--reference", "../area"]


def checked_import():
    """Its files go to the pool in another thread, while the check runs."""
    flags = _small_shell()
    import_of("low", {"a": "same", "b": "same", "c": "other"}, more='check.script = "true"')
    recipe = Path("recipes/low.toml")
    recipe.write_text(recipe.read_text().replace("bare = true", ""))
    return Scene(["realise", "low", *flags], verify)


def build():
    flags = _small_shell()
    script = "mkdir $out/d; echo $(<a) > $out/d/a; echo $out > $out/site"
    recipe = (
        f'name = "app"\nversion = "1"\nsource = [{{ path = "src" }}]\nbuild.script = "{script}"'
    )
    write_files("recipes", {"app.toml": recipe, "src/a": "text"})
    return Scene(["realise", "app", *flags], verify)


def push():
    _realised()

    def check():
        code, output = attempt(*PULL, root="other")
        assert code == 0 or "is not in" in output or "has no cache.json" in output, output
        run("verify", root="other")
        remove_tree("other")

    return Scene(PUSH, check)


def push_again():
    """The name has a history, and must lead to the old push or the new one."""
    _revisions()
    write_files("tree", {"own": "new"})
    run("add", "tree", "--name", "data", "--version", "4")
    command = ["push", "data@4", "--to", "cache", "--key", "key"]
    return Scene(command, lambda: _pulled_version("34"), result=lambda: _pulled_version("4"))


def _pulled_version(allowed):
    """Require that the cache is sound, and that `data` leads to one of the `allowed` versions."""
    run("cache", "verify", "cache", *TRUST, root="other")
    run("pull", "data", "--from", "cache", *TRUST, root="other")
    (path,) = Path("other").glob("*/*/data/*")
    remove_tree("other")
    assert path.name[0] in allowed, path
    return path.name[0]


def rollback_name():
    _revisions()
    command = ["rollback", "data", "--from", "cache", "--key", "key", *TRUST]

    def again():
        if _pulled_version("23") == "3":
            run(*command)
        else:
            # The lease of a killed command goes with the next command that changes the cache.
            run("cache", "prune", "cache", "--keep", "9", *TRUST)

    return Scene(command, lambda: _pulled_version("23"), again, lambda: _pulled_version("2"))


def pull():
    _realised()
    run(*PUSH)
    remove_tree("store")
    return Scene(PULL, verify)


def _revisions():
    """The cache gets `top`, and three revisions of `data` that share a file."""
    _realised()
    run(*PUSH)
    for number in "123":
        seeds = {"same": 0, "own": number}
        write_files("tree", {n: random.Random(seed).randbytes(2000) for n, seed in seeds.items()})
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

    return Scene(["cache", "prune", "cache", "--keep", "2", "--drop", "top", *TRUST], check)


def copy():
    _revisions()

    def check():
        code, output = attempt("cache", "verify", "mirror", *TRUST, root="other")
        assert code == 0 or "has no cache.json" in output, output
        remove_tree("other")

    return Scene(["cache", "copy", "cache", "mirror", *TRUST], check)


def export():
    """Over an earlier export of less."""
    _realised()
    run("export", "low", "--to", "out")

    def check():
        verify()
        if os.path.exists("out"):
            run("verify", "./out")

    return Scene(["export", "top", "--to", "out"], check)


def archive():
    _realised()
    run("export", "top", "--to", "clean.tar.zst")

    def check():
        if (file := Path("out.tar.zst")).exists():
            assert file.read_bytes() == Path("clean.tar.zst").read_bytes()

    return Scene(["export", "top", "--to", "out.tar.zst"], check)


def image():
    """Some of its layers are kept from an image of less."""
    _realised()
    import_of("shell", {"bin/sh": "a shell"})
    run("export", "top", "--to", "clean.oci.tar", root="other")
    remove_tree("other")
    run("export", "low", "--to", "less.oci.tar")

    def check():
        verify()
        if (file := Path("out.oci.tar")).exists():
            assert file.read_bytes() == Path("clean.oci.tar").read_bytes()

    return Scene(["export", "top", "--to", "out.oci.tar"], check)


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

    return Scene(["verify", "--repair"], check)


def verify_area():
    # The record comes before the view's link, and in between verify says that the link lags.
    code, output = attempt("verify", "./out")
    assert code == 0 or (": 1 problem" in output and "now does not lead to" in output), output
    assert os.path.exists("out/views/now/init.sh")


def publish():
    _realised()
    run("publish", "low", "--to", "out", "--view", "now")
    return Scene(["publish", "top", "--to", "out", "--view", "now"], verify_area)


def _two_releases():
    """Return where the view's link led at the first of them."""
    command = publish().command
    first = os.readlink("out/views/now")
    run(*command)
    return first


def rollback():
    first, command = _two_releases(), ["rollback", "now", "--from", "out"]

    def again():
        if os.readlink("out/views/now") != first or attempt("verify", "./out")[0]:
            run(*command)

    return Scene(command, verify_area, again, lambda: os.readlink("out/views/now") == first)


def retire():
    missing = f"{os.path.basename(_two_releases())} is missing"

    def check():
        # It frees space before it writes the record, which meanwhile lists what has been retired.
        code, output = attempt("verify", "./out")
        assert code == 0 or (": 1 problem" in output and missing in output), output

    command = ["retire", "--from", "out", "--keep", "1"]
    return Scene(command, check, result=lambda: run("verify", "./out"))


def root():
    _realised()
    return Scene(["root", "add", "top", "--as", "kept"], lambda: run("root", "list"))


def keygen():
    write_files(".", {"settings.toml": "", "recipes/note": ""})
    return Scene(["keygen", "keys/key"], lambda: None)


def gc():
    _realised()
    run("root", "add", "low")

    def check():
        verify()
        assert list(Path("store").glob("el8*/*/low/1-*"))

    return Scene(["gc", "--older-than", "0s"], check)
