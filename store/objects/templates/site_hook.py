"""Run as Python starts, with this file's directory as `sitedir`.

Python compiles this each time, so what few starts need lies in other files.
"""
# ruff: noqa: F821

import os
import site
import sys


def run(name):
    if os.path.exists(path := sitedir + name):
        with open(path, "rb") as file:
            exec(file.read(), {"sitedir": sitedir})


class BundledPip:
    """Where no pip is installed, the one that comes with Python serves."""

    def find_spec(self, name, path=None, target=None):
        if name == "pip":
            from glob import escape, glob
            from importlib.machinery import PathFinder

            # The refusal of `store run` is for those who did not ask for their home directory.
            if "--user" in sys.argv:
                os.environ.setdefault("PIP_BREAK_SYSTEM_PACKAGES", "1")
            stdlib = escape(os.path.dirname(os.__file__))
            return PathFinder.find_spec(name, glob(stdlib + "/ensurepip/_bundled/pip-*.whl"))


sys.meta_path.append(BundledPip())
# A script's launcher cannot choose argv[0], so it starts Python by this other name.
prefix, link, _ = sys.executable.rpartition("/.python-bin/")
if link:
    sys.executable = prefix + "/bin/python3"
    if link in sys._base_executable:
        sys._base_executable = sys.executable
if not sys.flags.no_user_site and os.path.isdir(site.getusersitepackages()):
    run("/zz-user.hook")
# An export's own directories are in this variable too, and its Python has those already.
for directory in os.environ.get("PYTHON3PATH", "").split(":"):
    if directory and not directory.startswith(sitedir.partition("/.store/")[0] + "/lib/"):
        run("/zzz-python3path.hook")
        break
