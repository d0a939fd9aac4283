"""What CMS expects in an installed package: its init scripts and its SCRAM tool file."""

import posixpath
from collections.abc import Mapping, Sequence

from derivations.recipe import Environment, variable_name
from store.base.shells import TOP, csh_lines, csh_word, sh_lines, sh_word
from store.export.scram import ROOT_VARIABLE, is_plain, present, tool_file
from store.export.scripts import csh_init, sh_init
from store.objects.environment import add, closure_variables
from store.objects.generated import TreePlan, file_node
from store.objects.manifest import MANIFEST_FILE
from store.objects.path import StorePath
from store.views.variables import shared_library_dirs

_SH, _CSH = "etc/profile.d/init.sh", "etc/profile.d/init.csh"


def profile_files(
    path: StorePath,
    references: Sequence[StorePath],
    elsewhere: Mapping[str, str],
    fixed_root: str = "",
) -> TreePlan:
    """Return the files that a copy of `path` gains. Names that the package takes stay its own.

    `fixed_root` is given for a tree that will never move.
    """
    # From here on TOP is the root, four directories above the store path.
    sh, csh = ["store_top=${store_top%/*/*/*/*}"], ["set store_top = ${store_top:h:h:h:h:q}"]
    if not fixed_root or not is_plain(fixed_root):
        sh += sh_lines({ROOT_VARIABLE: TOP})
        csh += csh_lines({ROOT_VARIABLE: TOP})
    for member in (*references, path):
        name = variable_name(member.name)
        root = elsewhere.get(member.name, f"{TOP}/{member.path}")
        facts = {
            f"{name}_ROOT": root,
            f"{name}_VERSION": posixpath.basename(member.path),
            f"{name}_REVISION": "1",
            f"{name}_CATEGORY": member.manifest.derivation.group,
        }
        variables = _variables(member, root, shared_library_dirs(member))
        own_sh = [*(f"{n}={sh_word(v)}" for n, v in facts.items()), *sh_lines(variables)]
        own_csh = [*(f"set {n} = {csh_word(v)}" for n, v in facts.items()), *csh_lines(variables)]
        if member is path:
            sh, csh = sh + own_sh, csh + own_csh
        else:
            sh += [f'if [ -z "${{{name}_ROOT-}}" ]; then', *own_sh, "fi"]
            csh += [f"if (! $?{name}_ROOT) then", *own_csh, "endif"]
    files = {_SH: sh_init(_SH, MANIFEST_FILE, sh), _CSH: csh_init(_CSH, MANIFEST_FILE, csh)}
    files[f"etc/scram.d/{path.name}.xml"] = tool_file(path, _variables(path, TOP), fixed_root)
    return {name: file_node(data) for name, data in files.items() if _is_free(path, name)}


def _is_free(path: StorePath, name: str) -> bool:
    above = (path.tree.get(folder) for folder in ("etc", posixpath.dirname(name)))
    return name not in path.tree and all(not entry or entry.kind == "dir" for entry in above)


def _variables(path: StorePath, root: str, libraries: Sequence[str] = ()) -> Environment:
    derivation, variables = path.manifest.derivation, closure_variables([(path.manifest, root)])
    # An import's programs can start only from a view where the platform has its own loader.
    programs = [] if path.platform.loader and derivation.packages else present(path, ["bin"])
    folders = {
        "PATH": programs,
        "LD_LIBRARY_PATH": libraries,
        "PYTHON3PATH": present(path, path.platform.python_dirs),
    }
    add(variables, {n: tuple(f"{root}/{f}" for f in found) for n, found in folders.items()})
    return variables
