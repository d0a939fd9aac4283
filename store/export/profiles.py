"""What CMS expects in an installed package: its init scripts and its SCRAM tool file."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from derivations.addresses import public_page
from derivations.recipe import Environment, variable_name
from store.base.escapes import printable
from store.base.shells import TOP, csh_lines, csh_word, sh_lines, sh_word
from store.export.scripts import csh_init, sh_init
from store.objects.environment import add, closure_variables
from store.objects.generated import TreePlan, file_node
from store.objects.manifest import MANIFEST_FILE
from store.objects.path import StorePath
from store.views.variables import shared_library_dirs

_SH, _CSH = "etc/profile.d/init.sh", "etc/profile.d/init.csh"
_LIBRARY = re.compile(r"lib(.+)\.so")


def profile_files(
    path: StorePath, references: Sequence[StorePath], elsewhere: Mapping[str, str]
) -> TreePlan:
    """Return the files that a copy of `path` gains. Names that the package takes stay its own."""
    # From here on TOP is the root, four folders above the store path.
    sh, csh = ["store_top=${store_top%/*/*/*/*}"], ["set store_top = ${store_top:h:h:h:h:q}"]
    for member in (*references, path):
        name = variable_name(member.name)
        root = elsewhere.get(member.name, f"{TOP}/{member.path}")
        facts = {
            f"{name}_ROOT": root,
            f"{name}_VERSION": posixpath.basename(member.path),
            f"{name}_REVISION": "1",
            f"{name}_CATEGORY": member.manifest.derivation.group,
        }
        variables = _variables(member, root)
        own_sh = [*(f"{n}={sh_word(v)}" for n, v in facts.items()), *sh_lines(variables)]
        own_csh = [*(f"set {n} = {csh_word(v)}" for n, v in facts.items()), *csh_lines(variables)]
        if member is path:
            sh, csh = sh + own_sh, csh + own_csh
        else:
            sh += [f'if [ -z "${{{name}_ROOT-}}" ]; then', *own_sh, "fi"]
            csh += [f"if (! $?{name}_ROOT) then", *own_csh, "endif"]
    files = {_SH: sh_init(_SH, MANIFEST_FILE, sh), _CSH: csh_init(_CSH, MANIFEST_FILE, csh)}
    files[f"etc/scram.d/{path.name}.xml"] = _tool(path)
    return {name: file_node(data) for name, data in files.items() if _is_free(path, name)}


def _is_free(path: StorePath, name: str) -> bool:
    above = (path.tree.get(folder) for folder in ("etc", posixpath.dirname(name)))
    return name not in path.tree and all(not entry or entry.kind == "dir" for entry in above)


def _variables(path: StorePath, root: str) -> Environment:
    derivation, variables = path.manifest.derivation, closure_variables([(path.manifest, root)])
    # An import's programs can start only from a view where the platform has its own loader.
    programs = [] if path.platform.loader and derivation.packages else _present(path, ["bin"])
    folders = {
        "PATH": programs,
        "LD_LIBRARY_PATH": shared_library_dirs(path),
        "PYTHON3PATH": _present(path, path.platform.python_dirs),
    }
    add(variables, {n: tuple(f"{root}/{f}" for f in found) for n, found in folders.items()})
    return variables


def _tool(path: StorePath) -> bytes:
    derivation, name = path.manifest.derivation, variable_name(path.name)
    tool = Element("tool", name=path.name, version=posixpath.basename(path.path))
    if homepage := public_page(path.manifest.about.homepage):
        SubElement(tool, "info", url=homepage)
    library_dirs = _present(path, path.platform.library_dirs)
    for entry in sorted(name for name in path.tree if name.endswith(".so")):
        folder, base = posixpath.split(entry)
        is_own = ".store/deps/" not in path.tree[entry].value
        if folder in library_dirs and is_own and (library := _LIBRARY.fullmatch(base)):
            SubElement(tool, "lib", name=library[1])
    client = SubElement(tool, "client")
    SubElement(client, "environment", name=f"{name}_BASE", default=f"${name}_ROOT")
    backend = derivation.backend.name if derivation.backend else "cpu"
    folders = {
        "INCLUDE": _present(path, ["include"]),
        "LIBDIR" if backend == "cpu" else f"{backend.upper()}_LIBDIR": library_dirs,
        "BINDIR": _present(path, ["bin"]),
    }
    for variable, found in folders.items():
        for folder in found:
            SubElement(client, "environment", name=variable, default=f"${name}_BASE/{folder}")
    for variable, wanted in (("PATH", ("bin",)), ("PYTHON3PATH", path.platform.python_dirs)):
        for folder in _present(path, wanted):
            SubElement(tool, "runtime", name=variable, value=f"${name}_BASE/{folder}", type="path")
    for used in derivation.dependencies:
        if used.kind == "run":
            SubElement(tool, "use", name=used.name)
    for element in tool.iter():
        element.attrib = {key: printable(value) for key, value in element.items()}
    indent(tool)
    return tostring(tool, encoding="unicode").encode(errors="replace") + b"\n"


def _present(path: StorePath, folders: Sequence[str]) -> list[str]:
    return [folder for folder in folders if folder in path.tree]
