"""What CMS expects in an installed package: its init scripts and its SCRAM tool file."""

import os
import posixpath
from collections.abc import Mapping, Sequence

from derivations.recipe import Environment, variable_name
from store.base.shells import TOP, csh_lines, csh_word, sh_lines, sh_word
from store.export.scram import ROOT_VARIABLE, is_plain, present, tool_file
from store.export.scripts import csh_init, sh_init
from store.objects.environment import add, closure_variables
from store.objects.generated import TreePlan, file_node
from store.objects.manifest import GENERATED, MANIFEST_FILE
from store.objects.path import StorePath
from store.views.variables import shared_library_dirs

_SH, _CSH = "etc/profile.d/init.sh", "etc/profile.d/init.csh"
_PROFILE = f"{GENERATED}/profile"
# The same in sh and in csh.
_Lines = tuple[list[str], list[str]]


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
    begin = (
        [f"store_first={path.name} store_read=:"],
        [f"set store_first = {path.name} store_read = :"],
    )
    end = ["unset store_first store_read"]
    sh, csh = _joined((sh, csh), begin, _reading(path), (end, end))
    files = {_SH: sh_init(_SH, MANIFEST_FILE, sh), _CSH: csh_init(_CSH, MANIFEST_FILE, csh)}
    for shell, lines in zip(("sh", "csh"), _profile(path, references, elsewhere), strict=True):
        files[f"{_PROFILE}.{shell}"] = os.fsencode("\n".join(lines) + "\n")
    files[f"etc/scram.d/{path.name}.xml"] = tool_file(path, _variables(path, TOP), fixed_root)
    return {name: file_node(data) for name, data in files.items() if _is_free(path, name)}


def _profile(
    path: StorePath, references: Sequence[StorePath], elsewhere: Mapping[str, str]
) -> _Lines:
    """Read the profiles of its requires, each once. Then set itself up."""
    named = {member.name: member for member in references}
    # What version 1 published has no profile.
    parts = [
        _unless_set(member, _own(member, elsewhere.get(member.name, f"{TOP}/{member.path}")))
        for member in references
        if member.platform.rules == 1
    ]
    for member in (named[used.name] for used in path.manifest.requires):
        if member.platform.rules > 1:
            area = elsewhere.get(member.name, "").removesuffix(member.path)
            parts.append(_once(member, _reading(member, area)))
    return _joined(*parts, _unless_set(path, _own(path, f"{TOP}/{path.path}")))


def _reading(path: StorePath, area: str = "") -> _Lines:
    """Read the profile of `path`, which lies below TOP or else in `area`."""
    file = f"{TOP}/{path.path}/{_PROFILE}"
    lines = [f". {sh_word(f'{file}.sh')}"], [f"source {csh_word(f'{file}.csh')}"]
    if not area:
        return lines
    kept, top = f"store_top_{variable_name(path.name)}", area.removesuffix("/")
    enter = (
        [f"{kept}=$store_top store_top={sh_word(top)}"],
        [f"set {kept} = ${{store_top:q}} store_top = {csh_word(top)}"],
    )
    leave = (
        [f"store_top=${kept}; unset {kept}"],
        [f"set store_top = ${{{kept}:q}}; unset {kept}"],
    )
    return _joined(enter, lines, leave)


def _own(path: StorePath, root: str) -> _Lines:
    name = variable_name(path.name)
    facts = {
        f"{name}_ROOT": root,
        f"{name}_VERSION": posixpath.basename(path.path),
        f"{name}_REVISION": "1",
        f"{name}_CATEGORY": path.manifest.derivation.group,
    }
    variables = _variables(path, root, shared_library_dirs(path))
    return (
        [*(f"{n}={sh_word(v)}" for n, v in facts.items()), *sh_lines(variables)],
        [*(f"set {n} = {csh_word(v)}" for n, v in facts.items()), *csh_lines(variables)],
    )


def _unless_set(path: StorePath, lines: _Lines) -> _Lines:
    """The package whose init script is being read is set up in any case."""
    root = f"{variable_name(path.name)}_ROOT"
    begin = (
        [f'if [ -z "${{{root}-}}" ] || [ "$store_first" = {path.name} ]; then'],
        [f'if (! $?{root} || "$store_first" == "{path.name}") then'],
    )
    return _joined(begin, lines, (["fi"], ["endif"]))


def _once(path: StorePath, lines: _Lines) -> _Lines:
    name = path.name
    begin = (
        [f"case $store_read in *:{name}:*) ;; *)", f"store_read=${{store_read}}{name}:"],
        [f'if ("$store_read" !~ *:{name}:*) then', f'set store_read = "${{store_read}}{name}:"'],
    )
    return _joined(begin, lines, ([";; esac"], ["endif"]))


def _joined(*parts: _Lines) -> _Lines:
    return [line for sh, _ in parts for line in sh], [line for _, csh in parts for line in csh]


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
