"""Point the paths below /usr in a package's build settings at the packages that gave them.

In a build, /usr is all its dependencies merged. Elsewhere it is the host's, so an exported CMake
target, a .pc file or a script such as `NAME-config` would mislead the package's users.
"""

import os
import posixpath
import re
from collections.abc import Callable, Sequence

from derivations.plan.compiler_flags import languages_of
from store.objects.dependency_seen_by_build import StagedPackage
from store.seal.output_being_sealed import Output, matches

_PATH = re.compile(
    r"(?<![\w/.})@])(?P<flag>-[IL]|-isystem ?|-Wl,-rpath(?:-link)?[,=])?"
    r"(?P<path>/usr(?:/[\w./+-]*)?)(?![\w./+$@*-])"
)
_COMPARISON_AFTER = re.compile(r"""["']?\s+(?:!?=|==|STREQUAL)\s""")
# The start of a line, up to the end of a shell's pattern such as `-L/usr/lib | -L/lib)`.
_CASE_PATTERN = re.compile(r"(?:.*\bcase\b.*\bin)?\s*\(?(?:[^\s(|]+\s*\|\s*)*[^\s(|]+\)")
# These match the text of a line up to a path.
_COMMENT_OR_COMPARISON = re.compile(r"""\s*#.*|.*(?:if|\btest)\b.*(?:=|EQUAL)\s+["']?""")
_UNQUOTED_ASSIGNMENT = re.compile(r"""[^"']*\b\w+=""")
_LIST_OF_DIRECTORIES = re.compile(r"""(?!.*\bPATHS\b).*_DIR(?:ECTORIE)?S\s(?:.*[\s";])?""")
_LIBRARY = re.compile(r"lib(.+)\.(?:so|a)")


def resolve_merged_paths(
    output: Output,
    visible: Sequence[StagedPackage],
    name: str,
    text: bytes,
    spell: Callable[[str, str], str],
) -> bytes:
    """Point the /usr paths in `text`, from the built file `name`, at the packages that have them.

    It warns of those that must stay. `spell` returns the text for a path in a package. `visible` is
    all that the build saw.
    """
    shared = (".", "include", *output.platform.library_dirs)
    is_script = not name.endswith((".cmake", ".pc"))

    def warn(path: str, problem: str) -> None:
        # Such a module lists places to search on its user's machine.
        if not matches(posixpath.basename(name), ["Find*.cmake"]):
            output.warn(f"{name} names {path}, {problem}")

    def resolve(found: re.Match[str]) -> str:
        before = found.string[found.string.rfind("\n", 0, found.start()) + 1 : found.start()]
        if _is_only_compared(found, before, is_script):
            return found[0]
        flag, path = found["flag"] or "", posixpath.relpath(found["path"], "/usr")
        in_list = flag or (name.endswith(".cmake") and _LIST_OF_DIRECTORIES.fullmatch(before))
        if not in_list and (path in shared or "/" not in path):
            if path in shared:
                warn(
                    found["path"],
                    "which is the host's outside the build; name the package's own root",
                )
            return found[0]
        if holders := _holders(output, path):
            words = [flag + spell(package, path) for package in holders]
            if not in_list:
                return words[0] + found["path"][len(found["path"].rstrip("/")) :]
            if is_script and _UNQUOTED_ASSIGNMENT.fullmatch(before):
                return f'"{" ".join(words)}"'
            return (" " if flag else ";").join(words)
        tools = [package for package in visible if package.files.has(path)]
        # The host has a shell and the usual programs at the same paths.
        if not tools or path.startswith("bin/"):
            return found[0]
        is_compilers = any("c" in languages_of(tool.toolchain).values() for tool in tools)
        if is_compilers and (library := _LIBRARY.fullmatch(posixpath.basename(path))):
            # The user's compiler has its own C library, and finds it by name.
            return f"-l{library[1]}"
        if not (in_list and (is_compilers or path in shared)):
            cure = f"if its users need that, add {tools[0].name} to requires"
            warn(found["path"], f"which is there only at build time; {cure}")
        # CMake refuses a target with a directory that does not exist.
        return "" if in_list else found[0]

    return os.fsencode(_PATH.sub(resolve, os.fsdecode(text)))


def _is_only_compared(found: re.Match[str], before: str, is_script: bool) -> bool:
    """Whether the path stands in a comment, a comparison or a `case`. `before` starts its line."""
    text, end = found.string, found.end()
    pattern = _CASE_PATTERN.match(text, found.start() - len(before)) if is_script else None
    in_pattern = pattern and pattern.end() > end
    return bool(
        in_pattern or _COMMENT_OR_COMPARISON.fullmatch(before) or _COMPARISON_AFTER.match(text, end)
    )


def _holders(output: Output, path: str) -> list[str]:
    """Return the packages that have `path` at run time, nearest first. The output itself is ''."""
    if path.startswith(".."):
        return []
    holders = [name for name, package in output.closure.items() if package.files.has(path)]
    if os.path.lexists(f"{output.directory}/{path}"):
        holders.insert(0, "")
    # An import may have links to the files of its dependencies.
    distinct: dict[str, str] = {}
    for package in holders:
        distinct.setdefault(os.path.realpath(output.on_disk((package, path))), package)
    return list(distinct.values())
