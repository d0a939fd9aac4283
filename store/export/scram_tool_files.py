"""Generate a package's tool file for SCRAM 3, the build tool of CMS."""

import glob
import posixpath
import re
from collections.abc import Sequence
from xml.etree.ElementTree import Comment, Element, SubElement, indent, tostring

from derivations.package_traits import traits_of
from derivations.plan.compiler_flags import languages_of
from derivations.recipes.recipe import Environment, Scram, variable_name
from derivations.url_parsing import public_page
from store.base.shell_syntax import TOP
from store.objects.merge_environment_variables import expand
from store.objects.store_path import StorePath
from store.views.environment_variables import DRIVER_LIBRARIES
from store.views.merge_and_collision_rules import leads_to_dependency

# SCRAM sees only exported variables, and `NAME_ROOT` is none. The init scripts export this one.
ROOT_VARIABLE = "STORE_TOOLS_ROOT"
_LIBRARY = re.compile(r"lib(.+)\.so")
_PACKAGE_AFFIX = re.compile(r"^lib|lib$|-dev(el)?$")
_COMPILER_VARIABLES = {"c": "CC", "cxx": "CXX", "fortran": "FC"}
_FLAGS = ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "FFLAGS", "LDFLAGS")
# SCRAM has no way to quote a `$`, and puts nothing in the place of a variable that is not set.
_VARIABLE = re.compile(r"\$(\w|\{\w+\})")


def tool_file(path: StorePath, variables: Environment, root: str = "") -> bytes:
    """Return the XML that describes the package `path` to SCRAM, the build tool of CMS.

    `variables` are the package's own, with TOP for its location. `root` is where the export will
    always lie. With none, the file works only after an init script.
    """
    indent(tool := _tool(path, variables, root)[0])
    return tostring(tool, encoding="unicode").encode() + b"\n"


def left_out(path: StorePath, variables: Environment) -> list[str]:
    """Return the names of what a package's SCRAM tool file omits, as SCRAM would alter its text."""
    return list(dict.fromkeys(_tool(path, variables, "")[1]))


def _tool(path: StorePath, variables: Environment, root: str) -> tuple[Element, list[str]]:
    lacking: list[str] = []
    derivation, base = path.manifest.derivation, f"{variable_name(path.name)}_BASE"
    wanted = derivation.run.scram if derivation.run else Scram()
    tool = Element("tool", name=path.name, version=posixpath.basename(path.path))

    def add(parent: Element, tag: str, /, **attributes: str) -> None:
        if all(map(is_plain, attributes.values())):
            values = {key: text.replace(TOP, f"${{{base}}}") for key, text in attributes.items()}
            SubElement(parent, tag, values)
        else:
            name = attributes.get("name", next(iter(attributes)))
            lacking.append(what := name if name.isidentifier() else tag)
            parent.append(Comment(f" {what} is left out, as SCRAM would change its text "))

    if homepage := public_page(path.manifest.about.homepage):
        add(tool, "info", url=homepage)
    library_dirs = present(path, path.platform.library_dirs)
    held = _libraries(path, library_dirs)
    libraries = _default_libraries(path, held) if wanted.libs is None else wanted.libs
    for library in libraries:
        add(tool, "lib", name=library)
    if held and not libraries and wanted.libs is None:
        tool.append(Comment(" To link to its libraries, list them under [run.scram] libs "))
    client = SubElement(tool, "client")
    top = root if root and is_plain(root) else f"${ROOT_VARIABLE}"
    SubElement(client, "environment", name=base, default=f"{top}/{path.path}")
    backend = derivation.backend.name if derivation.backend else "cpu"
    for variable, directories in (
        ("INCLUDE", present(path, ["include", *_matching(path, wanted.include)])),
        ("LIBDIR" if backend == "cpu" else f"{backend.upper()}_LIBDIR", library_dirs),
        ("BINDIR", present(path, ["bin"])),
    ):
        for directory in directories:
            add(client, "environment", name=variable, default=f"{TOP}/{directory}")
    for variable, compiler in _compilers(path).items():
        add(client, "environment", name=variable, default=f"{TOP}/{compiler}")
    flags = {n: v for n, v in derivation.toolchain.environment.items() if n in _FLAGS}
    for name, value in sorted(expand(flags | wanted.flags, TOP).items()):
        add(tool, "flags", **{name: value if isinstance(value, str) else " ".join(value)})
    for directory in library_dirs:
        if libraries and not any(f"{directory}/{name}" in path.tree for name in DRIVER_LIBRARIES):
            # Unlike an RPATH, a RUNPATH gives way to the backend that SCRAM puts on the path.
            add(tool, "flags", LDFLAGS=f"-Wl,--enable-new-dtags,-rpath,{TOP}/{directory}")
    for name, value in variables.items():
        if isinstance(value, str):
            add(tool, "runtime", name=name, value=value)
            continue
        for item in value:
            # SCRAM rejects the whole tool for a directory that is missing.
            sure = item == TOP or item.removeprefix(f"{TOP}/") in path.tree
            handler = {} if sure else {"handler": "warn"}
            add(tool, "runtime", name=name, value=item, type="path", **handler)
    for used in derivation.dependencies:
        if used.kind == "run":
            add(tool, "use", name=used.name)
    return tool, lacking


def _libraries(path: StorePath, directories: Sequence[str]) -> list[str]:
    """Return the libraries of `path` that a linker can be given, except links into dependencies."""
    found = (
        _LIBRARY.fullmatch(posixpath.basename(name))
        for name, entry in path.tree.items()
        if name.endswith(".so") and posixpath.dirname(name) in directories
        if not leads_to_dependency(entry)
    )
    return sorted({match[1] for match in found if match})


def _default_libraries(path: StorePath, held: Sequence[str]) -> list[str]:
    """Return those of the libraries `held` that a user of the tool links to.

    An import also holds the libraries of all that it pulled in. So only those count that are named
    like its recipe or like a package that the recipe asks for, as libz is for `zlib`.
    """
    derivation = path.manifest.derivation
    if not traits_of(derivation).imported:
        return list(held)
    asked = [path.name, *(package.name for package in derivation.packages if not package.pulled_in)]
    names = {*asked, *(_PACKAGE_AFFIX.sub("", name) for name in asked)}
    return [library for library in held if library.lower() in names]


def _compilers(path: StorePath) -> dict[str, str]:
    """Return the package's first compiler for each of CC, CXX and FC."""
    derivation, compilers = path.manifest.derivation, dict[str, str]()
    if traits_of(derivation).needs_closure_loader:
        return {}
    for compiler, language in languages_of(derivation.toolchain).items():
        if language in _COMPILER_VARIABLES:
            compilers.setdefault(_COMPILER_VARIABLES[language], compiler)
    return compilers


def _matching(path: StorePath, patterns: Sequence[str]) -> list[str]:
    found = (sorted(glob.glob(pattern, root_dir=path.location)) for pattern in patterns)
    return [name for names in found for name in names]


def is_plain(text: str) -> bool:
    """Whether SCRAM would read `text` without changing it."""
    return text.replace(TOP, "").isprintable() and not _VARIABLE.search(text)


def present(path: StorePath, directories: Sequence[str]) -> list[str]:
    return [directory for directory in dict.fromkeys(directories) if directory in path.tree]
