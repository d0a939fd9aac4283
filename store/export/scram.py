"""Generate a package's tool file for SCRAM 3, the build tool of CMS."""

import posixpath
import re
from collections.abc import Sequence
from xml.etree.ElementTree import Comment, Element, SubElement, indent, tostring

from derivations.addresses import public_page
from derivations.recipes.recipe import Environment, Scram, variable_name
from store.base.shell_syntax import TOP
from store.objects.environment import expand
from store.objects.path import StorePath
from store.views.merge import leads_to_dependency

# SCRAM sees only exported variables, and `NAME_ROOT` is none. The init scripts export this one.
ROOT_VARIABLE = "STORE_TOOLS_ROOT"
_LIBRARY = re.compile(r"lib(.+)\.so")
_FLAGS = ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "FFLAGS", "LDFLAGS")
# SCRAM has no way to quote a `$`, and puts nothing in the place of a variable that is not set.
_VARIABLE = re.compile(r"\$(\w|\{\w+\})")


def tool_file(path: StorePath, variables: Environment, root: str = "") -> bytes:
    """Return the XML that describes the package `path` to SCRAM, the build tool of CMS.

    `variables` are the package's own, with TOP for its location. `root` is where the export will
    always lie. With none, the file works only after an init script.
    """
    return tostring(_tool(path, variables, root)[0], encoding="unicode").encode() + b"\n"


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
    for library in _libraries(path, library_dirs) if wanted.libs is None else wanted.libs:
        add(tool, "lib", name=library)
    client = SubElement(tool, "client")
    top = root if root and is_plain(root) else f"${ROOT_VARIABLE}"
    SubElement(client, "environment", name=base, default=f"{top}/{path.path}")
    backend = derivation.backend.name if derivation.backend else "cpu"
    for variable, folders in (
        ("INCLUDE", present(path, ["include", *wanted.include])),
        ("LIBDIR" if backend == "cpu" else f"{backend.upper()}_LIBDIR", library_dirs),
        ("BINDIR", present(path, ["bin"])),
    ):
        for folder in folders:
            add(client, "environment", name=variable, default=f"{TOP}/{folder}")
    flags = {n: v for n, v in derivation.toolchain.environment.items() if n in _FLAGS}
    for name, value in sorted(expand(flags | wanted.flags, TOP).items()):
        add(tool, "flags", **{name: value if isinstance(value, str) else " ".join(value)})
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
    indent(tool)
    return tool, lacking


def _libraries(path: StorePath, folders: Sequence[str]) -> list[str]:
    """Return the libraries of `path` that a linker can be given, except links into dependencies."""
    found = (
        _LIBRARY.fullmatch(posixpath.basename(name))
        for name, entry in path.tree.items()
        if name.endswith(".so") and posixpath.dirname(name) in folders
        if not leads_to_dependency(entry)
    )
    return sorted({match[1] for match in found if match})


def is_plain(text: str) -> bool:
    """Whether SCRAM would read `text` without changing it."""
    return text.replace(TOP, "").isprintable() and not _VARIABLE.search(text)


def present(path: StorePath, folders: Sequence[str]) -> list[str]:
    return [folder for folder in dict.fromkeys(folders) if folder in path.tree]
