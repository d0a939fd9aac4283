"""The places from which a user runs a package. Each runs a script there, and returns its output."""

import os
import subprocess
import tempfile
import uuid
from functools import cached_property
from pathlib import Path

from store.base.disk import remove_tree
from tests.support import driver
from tests.support.images import unpack_image

_SOURCE = ["bash", "-c", '. "$0"; exec "$@"']


def run_script(words, script, parent, variables=None):
    """Run `script` behind `words` in a new directory, with next to no environment."""
    directory = tempfile.mkdtemp(dir=parent)
    env = {"PATH": os.defpath, "HOME": directory, "LANG": "C.UTF-8"} | (variables or {})
    command = [*map(str, words), "bash", "-c", script]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    try:
        return subprocess.run(command, cwd=directory, env=env, input="", **pipes).stdout
    finally:
        remove_tree(directory)


class Places:
    """The recipes `names` and `tools` share one view, export, area and image, each made once."""

    def __init__(self, store, names, tools, directory):
        self.store, self.tools, self.directory = store, tools, directory
        self.names = [*names, *tools]

    def store_path(self, name, script):
        """With no init script, the user names the directories of the package and its tools."""
        own = self.store.realise(name)
        tops = [own, *sorted(own.glob(".store/deps/*"))]
        tools = self.store("realise", *self.tools).stdout.split() if "gcc " in script else []
        programs = [f"{top}/bin" for top in (own, own / ".store/python", *tops[1:], *tools)]
        files = [f"{top}/{below}/pkgconfig" for top in tops for below in ("lib", "share")]
        variables = {
            "PATH": ":".join([*programs, os.defpath]),
            "CMAKE_PREFIX_PATH": ":".join(map(str, tops)),
            "PKG_CONFIG_PATH": ":".join(files),
            "LDFLAGS": f"-Wl,-rpath,{own}/lib",
        }
        return run_script([], script, self.directory, variables)

    def check(self, name, script):
        """The script becomes the recipe's check. It differs each time, so that it runs again."""
        recipe = self.store.recipes / name / "recipe.toml"
        plain = recipe.read_text()
        recipe.with_name("check.sh").write_text(f"# {uuid.uuid4()}\n{script}")
        tools = self.tools if "gcc " in script else []
        recipe.write_text(f'{plain}\ncheck = {{ file = "check.sh", requires = {tools} }}')
        try:
            checked = driver.opened(self.store.realise(name))
        finally:
            recipe.write_text(plain)
        with self.store.context() as context:
            return Path(context.store.log_file(checked.path)).read_text()

    def run(self, name, script):
        own = {n: value for n, value in self.store.environment().items() if n.startswith("STORE_")}
        return run_script([*driver.COMMAND, "run", *self.names, "--"], script, self.directory, own)

    def export(self, name, script):
        return run_script([*_SOURCE, self._moved / "init.sh"], script, self.directory)

    def area(self, name, script):
        return run_script([*_SOURCE, self._installed / "init.sh"], script, self.directory)

    def image(self, name, script):
        root, variables = self._unpacked
        words = ["bwrap", "--ro-bind", root, "/", "--dev", "/dev", "--proc", "/proc"]
        words += ["--bind", ".", "/tmp", "--chdir", "/tmp", "--setenv", "HOME", "/tmp"]
        words += [word for pair in variables.items() for word in ("--setenv", *pair)]
        return run_script(words, script, self.directory)

    @cached_property
    def _moved(self):
        self.store("export", *self.names, "--link", "--to", first := self.directory / "first")
        moved = first.rename(self.directory / "moved")
        subprocess.run([moved / "bin/store-relocate"], check=True, capture_output=True)
        return moved

    @cached_property
    def _installed(self):
        area, work = self.directory / "area", self.directory / "work"
        self.store("publish", *self.names, "--to", area, "--view", "main")
        subprocess.run(["sh", area / "install.sh", work], check=True, capture_output=True)
        return work

    @cached_property
    def _unpacked(self):
        image, root = self.directory / "image.oci.tar", self.directory / "image"
        self.store("export", *self.names, "--to", image)
        variables = unpack_image(image, root)
        image.unlink()
        return root, variables
