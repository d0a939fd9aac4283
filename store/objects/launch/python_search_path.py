"""Let Python find the packages of a store path or a view without PYTHONPATH.

A variable would also reach the host's Pythons that a program starts.
"""

import os
from collections.abc import Sequence

from derivations.file_tree import Tree
from derivations.recipes.platforms import Platform
from store.base.disk import read_head
from store.base.templates import render
from store.objects.generated_trees import TreePlan, file_node, link_node, nested
from store.objects.launch.launcher_script import program_stub, sidecar
from store.objects.manifest import GENERATED
from store.objects.store_path import StorePath

PYTHON = "bin/python3"
# In a view, the link to the directory of Python's own file. site_hook.py knows it too.
PYTHON_LINK = ".python-bin"


def hook_files(platform: Platform, name: str, code: bytes, *, at_start: bool = True) -> TreePlan:
    """Plan `NAME.hook` in site-packages: Python `code` that gets that directory as `sitedir`.

    Those with `at_start` run in the order of their names as Python starts. site_hook.py runs the
    others if they are needed.
    """
    plan = {f"{platform.site_packages}/{name}.hook": file_node(code)}
    if at_start:
        # Not `import`, which would let root write bytecode into the tree.
        line = f"import io; f = io.open_code(sitedir + '/{name}.hook'); "
        line += "exec(f.read(), {'sitedir': sitedir}); f.close()\n"
        plan[f"{platform.site_packages}/{name}.pth"] = file_node(line.encode())
    return plan


def startup_hook_files(platform: Platform) -> TreePlan:
    """Plan the hooks that give Python a pip, and put this tree's packages before the user's."""
    user_hook = render("objects", "user_site_hook.py") + b"\n\nmain(sitedir)\n"
    plan = hook_files(platform, "zz-store", render("objects", "site_hook.py"))
    return plan | hook_files(platform, "zz-user", user_hook, at_start=False)


def virtual_environment(
    directory: str, platform: Platform, tree: Tree, references: Sequence[StorePath]
) -> TreePlan:
    """Plan `.store/python`, the virtual environment for the scripts of a store path.

    The path has the files `tree` in `directory`, and the dependencies `references`. The plan is
    empty if it has no program, or its closure no Python.
    """
    # Each path's top as `.store/python` sees it, and where it lies now. Nearest first.
    tops = {"../..": directory} | {f"../deps/{p.name}": p.location for p in reversed(references)}

    def counts(top: str, name: str) -> bool:
        """Whether the tree at `top` has `name` itself, and not as a link into a dependency."""
        own = f"{os.path.realpath(directory)}/"
        return top != "../.." or os.path.realpath(f"{directory}/{name}").startswith(own)

    pythons = (top for top, at in tops.items() if _is_elf(f"{at}/{PYTHON}") and counts(top, PYTHON))
    owner = next(pythons, None)
    has_loader = any(os.path.isfile(f"{at}/{platform.loader}") for at in tops.values())
    has_modules = has_loader and any(".cpython-" in n and n.endswith(".so") for n in tree)
    if not owner or not (has_modules or any(entry.kind == "exec" for entry in tree.values())):
        return {}
    real = os.path.realpath(f"{tops[owner]}/{PYTHON}")
    up = "../" * (platform.site_packages.count("/") + 1)
    site_packages = [
        f"{up}{top}/{name}"
        for top, at in tops.items()
        for name in platform.python_dirs
        if os.path.isdir(f"{at}/{name}") and counts(top, name)
    ]
    hook = render("objects", "closure_hook.py") + b"\n\nmain(sitedir, %a)\n" % site_packages
    plan = startup_hook_files(platform) | hook_files(platform, "zz-closure", hook)
    plan["pyvenv.cfg"] = file_node(b"include-system-site-packages = true\n")
    plan |= {name: link_node(f"../../{name}") for name in ("etc", "share") if name in tree}
    plan[PYTHON] = link_node(f"../{owner}/{PYTHON}")
    if platform.loader:
        # Python takes its prefix from where its stub lies.
        program = f"bin/{os.path.basename(real)}"
        program = sidecar(program) if os.path.exists(sidecar(real)) else program
        plan[PYTHON] = link_node(f"../base/{PYTHON}")
        stub = program_stub(platform, f"{GENERATED}/python/base/{PYTHON}", program)
        plan[f"base/{PYTHON}"] = file_node(stub, "exec")
        plan |= {f"base/{name}": link_node(f"../{owner}/{name}") for name in ("include", "lib")}
    return nested(f"{GENERATED}/python", plan)


def _is_elf(path: str) -> bool:
    return os.path.isfile(path) and read_head(path, 4) == b"\x7fELF"
