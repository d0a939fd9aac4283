"""What CMS expects in an installed package: its init scripts and its SCRAM tool file."""

import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence

from derivations.package_traits import traits_of
from derivations.recipes.recipe import Environment, variable_name
from store.base.shell_syntax import SYSTEM_ITEMS, TOP, csh_lines, csh_word, sh_lines, sh_word
from store.base.templates import render
from store.export.init_scripts import csh_init, one_line, sh_init
from store.export.scram_tool_files import ROOT_VARIABLE, is_plain, left_out, present, tool_file
from store.objects.generated_trees import TreePlan, file_node
from store.objects.launch.python_search_path import PYTHON
from store.objects.manifest import GENERATED, MANIFEST_FILE
from store.objects.merge_environment_variables import add, closure_variables
from store.objects.old_formats.read_old_store_paths import has_profile
from store.objects.store_path import StorePath
from store.views.environment_variables import shared_library_dirs
from store.views.python3path_variable import python3path_files

_SH, _CSH = "etc/profile.d/init.sh", "etc/profile.d/init.csh"
# Sets up a path and its closure. Paths that earlier releases published read their requires' too.
_PROFILE = f"{GENERATED}/profile"
# The first line of profile.sh. The comments below it are read to find the closure.
_HEADING = "# It requires:"
_OWN_PYTHON = f"{GENERATED}/python/bin"
# The same in sh and in csh.
_Lines = tuple[list[str], list[str]]


def profile_files(
    path: StorePath,
    references: Sequence[StorePath],
    elsewhere: Mapping[str, str],
    fixed_root: str = "",
) -> TreePlan:
    """Plan the init scripts and SCRAM tool file to add to an exported or published `path`.

    A file that the package has itself is not replaced. `references` are its dependencies, and
    `elsewhere` locates those outside its own root. `fixed_root` is that root, if it will never
    move.
    """
    # From here on TOP is the root, four directories above the store path.
    location = f"{TOP}/{path.path}"
    sh, csh = ["store_top=${store_top%/*/*/*/*}"], ["set store_top = ${store_top:h:h:h:h:q}"]
    if not fixed_root or not is_plain(fixed_root):
        sh += sh_lines({ROOT_VARIABLE: TOP})
        csh += csh_lines({ROOT_VARIABLE: TOP})
    # The profiles of earlier releases note in store_read what they have read.
    sh += [f"store_first={path.name} store_read=: store_alone="]
    sh += [f". {sh_word(f'{location}/{_PROFILE}.sh')}"]
    csh += [f"set store_first = {path.name} store_read = : store_alone = ''"]
    csh += [f"source {csh_word(f'{location}/{_PROFILE}.csh')}"]
    end = "unset store_first store_read store_alone store_lists"
    files = {
        _SH: sh_init(_SH, MANIFEST_FILE, [*sh, end]),
        _CSH: csh_init(_CSH, MANIFEST_FILE, [*csh, end]),
        f"etc/scram.d/{path.name}.xml": tool_file(path, _variables(path, TOP), fixed_root),
    }
    order = one_line("dependency-order.sh", profile=_PROFILE, heading=_HEADING)
    fields = {
        "heading": _HEADING,
        "requires": _requires(path, references, elsewhere),
        "id": path.manifest.id,
        "profile": _PROFILE,
        "home": f"store_home_{variable_name(path.name)}",
    }
    setup = _setup(path, references, elsewhere)
    for shell, word, lines in zip(("sh", "csh"), (sh_word, csh_word), setup, strict=True):
        code = {"path": word(location), "order": word(order), "setup": "\n".join(lines)}
        files[f"{_PROFILE}.{shell}"] = render("export", f"profile.{shell}", **code, **fields)
    plan = {name: file_node(data) for name, data in files.items()}
    if _holds_python(path):
        plan |= python3path_files(path.platform)
    return {name: node for name, node in plan.items() if _is_free(path, name)}


def tool_file_warnings(paths: Iterable[StorePath]) -> list[str]:
    """Return a warning for each package whose SCRAM tool file cannot hold all that it should."""
    return [
        f"the SCRAM tool file of {path.name} goes without {', '.join(names)}, "
        "as SCRAM cannot hold a line end or a literal $NAME"
        for path in paths
        if (names := left_out(path, _variables(path, TOP)))
    ]


def _requires(
    path: StorePath, references: Sequence[StorePath], elsewhere: Mapping[str, str]
) -> str:
    """Return the comments that tell a package's init script where its direct dependencies lie.

    There is one a line, in reverse order, as the script puts them on a stack.
    """
    named = {member.name: member for member in references}
    members = (named[used.name] for used in reversed(path.manifest.requires))
    places = (elsewhere.get(m.name, m.path) for m in members if has_profile(m))
    return "".join(f"#{place}\n" for place in places)


def _setup(
    path: StorePath, references: Sequence[StorePath], elsewhere: Mapping[str, str]
) -> _Lines:
    parts = [
        _unless_set(member, _own(member, elsewhere.get(member.name, f"{TOP}/{member.path}")))
        for member in references
        if not has_profile(member)
    ]
    return _joined(*parts, _unless_set(path, _own(path, f"{TOP}/{path.path}")))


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
        [*(f"set {n} = {csh_word(v)}" for n, v in facts.items()), *_gathering_lines(variables)],
    )


def _gathering_lines(variables: Environment) -> list[str]:
    """Return csh code that sets `variables`, gathering lists for profile.csh to export last."""
    lines = []
    for name, value in variables.items():
        if isinstance(value, str):
            lines += csh_lines({name: value})
            lines.append(f"if ($?store_list_{name}) set store_list_{name} = ${{{name}:q}}")
        else:
            items, system = csh_word(":".join(value)), SYSTEM_ITEMS.get(name, "")
            code = render("export", "add-to-search-path.csh", name=name, items=items, system=system)
            lines.append(os.fsdecode(code).rstrip())
    return lines


def _unless_set(path: StorePath, lines: _Lines) -> _Lines:
    """Wrap `lines` so that they run only if the package's `NAME_ROOT` is unset.

    They always run for the package whose own init script is being read.
    """
    root = f"{variable_name(path.name)}_ROOT"
    begin = (
        [f'if [ -z "${{{root}-}}" ] || [ "$store_first" = {path.name} ]; then'],
        [f'if (! $?{root} || "$store_first" == "{path.name}") then'],
    )
    return _joined(begin, lines, (["fi"], ["endif"]))


def _joined(*parts: _Lines) -> _Lines:
    return [line for sh, _ in parts for line in sh], [line for _, csh in parts for line in csh]


def _is_free(path: StorePath, name: str) -> bool:
    if name in path.tree:
        return False
    while name := name.rpartition("/")[0]:
        if entry := path.tree.get(name):
            return entry.kind == "dir"
    return True


def _holds_python(path: StorePath) -> bool:
    """Whether `path` is Python itself, and does not only link to the Python of a dependency."""
    return PYTHON in path.tree and f"lib/python{path.platform.python}/os.py" in path.tree


def _program_dirs(path: StorePath) -> list[str]:
    """Return the directories of `path` that go on PATH."""
    directories = []
    has_modules = _holds_python(path) or present(path, path.platform.python_dirs)
    if path.platform.loader and has_modules and os.path.isdir(f"{path.location}/{_OWN_PYTHON}"):
        # Only this Python is started with the libraries that the package's modules need.
        directories.append(_OWN_PYTHON)
    if not traits_of(path.manifest.derivation).needs_closure_loader:
        directories += present(path, ["bin"])
    return directories


def _variables(path: StorePath, root: str, libraries: Sequence[str] = ()) -> Environment:
    variables = closure_variables([(path.manifest, root)])
    directories = {
        "PATH": _program_dirs(path),
        "LD_LIBRARY_PATH": libraries,
        "PYTHON3PATH": present(path, path.platform.python_dirs),
    }
    add(variables, {n: tuple(f"{root}/{d}" for d in found) for n, found in directories.items()})
    return variables
