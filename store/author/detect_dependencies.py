"""Find the libraries and tools that a source's build files look for. None of its code is run."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_MAX_BYTES = 1 << 22
_NUMBER = r"\d+(?:\.\d+)*"
# The last policy whose old behaviour CMake 4 has removed.
_LAST_REMOVED_POLICY = 65
_TOOL_BY_SUFFIX = {
    **dict.fromkeys((".y", ".yy", ".ypp"), "bison"),
    **dict.fromkeys((".l", ".ll", ".lpp"), "flex"),
}


class Need(NamedTuple):
    """A library or tool, under the name that the build files use.

    `bounds` are its allowed versions, such as `>=1.2,<2`. `is_extended` marks an interpreter for
    which the package builds modules, so that it is more than a tool of the build. `is_unused`
    marks a library that a makefile names only in variables which it never seems to read.
    """

    name: str
    is_required: bool = True
    bounds: str = ""
    is_tool: bool = False
    is_extended: bool = False
    is_unused: bool = False


HIP_NEEDS = (Need("hip"), Need("hipcc", is_tool=True))


def text_of(file: Path) -> str:
    """Return the first few megabytes of a text file, or '' if there is no such file."""
    if not file.is_file():
        return ""
    with file.open("rb") as stream:
        return stream.read(_MAX_BYTES).decode("utf-8-sig", errors="replace")


def code_of(*files: Path) -> str:
    """Return the text of build files without their comments."""
    return re.sub(r"(?m)(^|\s)(#|dnl\b).*", "", "\n".join(map(text_of, files)))


def first(pattern: str, text: str) -> str:
    return found[1] if (found := re.search(pattern, text)) else ""


def project_call(file: Path) -> str:
    """Return the arguments of `project(...)` in a CMakeLists.txt or a meson.build."""
    return first(r"(?im)^\s*project\s*\(([^)]*)", code_of(file))


def cmake_needs(directory: Path) -> Iterator[Need]:
    own = code_of(directory / "CMakeLists.txt")
    lowest = re.search(
        r'(?i)cmake_minimum_required\s*\(\s*VERSION\s+"?(?:\S*\.\.\.)?(\d+)\.(\d+)', own
    )
    policies = re.findall(r"(?i)cmake_policy\s*\(\s*SET\s+CMP(\d+)\s+OLD", own)
    is_old = not lowest or (int(lowest[1]), int(lowest[2])) < (3, 5)
    if is_old or any(int(number) <= _LAST_REMOVED_POLICY for number in policies):
        yield Need("cmake", bounds="<4", is_tool=True)
    for command, text, conditions in _cmake_calls(directory, ()):
        is_certain = not conditions
        words = text.replace('"', " ").split() or [""]
        is_required = is_certain and "REQUIRED" in words
        if command == "find_package":
            version = first(rf"^\S+\s+\"?({_NUMBER})", text.strip())
            operator = "==" if "EXACT" in words else ">="
            yield Need(words[0], is_required, version and operator + version)
        elif command in ("pkg_check_modules", "pkg_search_module"):
            modules = " ".join(word for word in words[1:] if not word.isupper())
            yield from _modules(modules, is_required and command == "pkg_check_modules")
        elif command in ("find_library", "find_program"):
            for name in [word for word in words[1:] if word != "NAMES"][:1]:
                yield Need(name, is_required, is_tool=command == "find_program")
        elif command in ("add_custom_target", "add_custom_command", "execute_process"):
            # A target's command may follow its name with no keyword.
            before = r"\bCOMMAND|^\s*\S+(?:\s+ALL)?"
            for program in re.findall(rf'(?:{before})\s+"?(make|perl|python3?|m4)"?(?!\S)', text):
                yield Need(program, False, is_tool=True)
        elif command == "check_language" and words == ["Fortran"] and is_certain:
            yield Need("gfortran", False, is_tool=True)
        elif command in ("project", "enable_language") and is_certain:
            languages = words[1:] if command == "project" else words
            if "Fortran" in languages:
                yield Need("gfortran", is_tool=True)
            if "HIP" in languages:
                yield from HIP_NEEDS


def cmake_installing_options(directory: Path) -> set[str]:
    """Return the words of the conditions under which a program or a library is installed."""
    return {
        word
        for command, text, conditions in _cmake_calls(directory, ())
        if command == "install" and re.match(r"\s*(TARGETS|PROGRAMS)\b", text)
        for word in re.findall(r"[\w-]+", " ".join(conditions))
    }


def _cmake_calls(
    directory: Path, conditions: tuple[str, ...]
) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Yield each command here and in added directories, its arguments, and its conditions.

    The conditions are the arguments of each `if`, `function` and `macro` around the command.
    """
    for name, text in re.findall(
        r"(?m)^\s*(\w+)\s*\(([^)]*)", code_of(directory / "CMakeLists.txt")
    ):
        command = name.lower()
        if command in ("if", "function", "macro"):
            conditions = (*conditions, text)
        elif command in ("endif", "endfunction", "endmacro"):
            conditions = conditions[:-1]
        elif command == "add_subdirectory":
            if below := _subdirectory(directory, first(r'([^\s"]+)', text)):
                yield from _cmake_calls(below, conditions)
        else:
            yield command, text, conditions


def _subdirectory(directory: Path, name: str) -> Path | None:
    below = Path(os.path.realpath(directory / name.replace("\0", "")))
    return below if directory.resolve() in below.parents else None


def meson_needs(directory: Path, is_certain: bool = True) -> Iterator[Need]:
    if "'fortran'" in project_call(directory / "meson.build").lower():
        yield Need("gfortran", is_tool=True)
    functions = "dependency|find_library|find_program|subdir"
    call = rf"(?m)^([ \t]*)[^\n]*?\b({functions})\s*\(\s*'([\w./+-]+)'([^)]*)"
    for indent, function, name, rest in re.findall(call, code_of(directory / "meson.build")):
        # A condition is known by its indent.
        is_required = (
            is_certain and not indent and not re.search(r"required\s*:\s*(?!\s|true)", rest)
        )
        if function != "subdir":
            bounds = _bounds(first(r"version\s*:\s*(\[[^\]]*|'[^']*)", rest))
            yield Need(name, is_required, bounds, function == "find_program")
        elif below := _subdirectory(directory, name):
            yield from meson_needs(below, is_required)


def autoconf_needs(directory: Path) -> Iterator[Need]:
    own = code_of(directory / "configure.ac", directory / "configure.in")
    if not (directory / "configure").is_file():
        yield from _macro_packages(directory, own)
    yield from linked_libraries(own)
    yield from (Need(name.lower(), False) for name in re.findall(r"\bAX_CHECK_(OPENSSL|ZLIB)", own))
    for found in re.finditer(r"(?m)^([ \t]*)[^\n]*?\b((?:A[CM]|PKG)_[A-Z0-9_]+)", own):
        macro, is_certain = found[2], not found[1]
        given = [*_macro_arguments(own, found.end()), "", "", "", ""]
        stops = [is_certain and "AC_MSG_ERROR" in text for text in given]
        if macro == "PKG_CHECK_MODULES":
            yield from _modules(given[1], stops[3] or (is_certain and not given[3]))
        elif macro in ("AC_CHECK_LIB", "AC_SEARCH_LIBS"):
            for name in given[macro == "AC_SEARCH_LIBS"].split()[:1]:
                yield Need(name, stops[3])
        elif macro in ("AC_CHECK_PROG", "AC_CHECK_PROGS", "AC_PATH_PROG", "AC_PATH_PROGS"):
            yield from (Need(name, False, is_tool=True) for name in given[1].split()[:1])
        elif macro == "AM_PATH_PYTHON":
            yield Need("python3", is_certain, is_tool=True)
        elif macro in ("AC_PROG_FC", "AC_PROG_F77") and is_certain:
            yield Need("gfortran", is_tool=True)


def _macro_packages(directory: Path, code: str) -> Iterator[Need]:
    """Yield the packages that autoreconf needs for the macros which `code` calls."""
    if re.search(r"\bAM_(GNU_GETTEXT|ICONV)\b", code):
        yield Need("gettext", is_tool=True)
    own = code + code_of(*directory.glob("**/*.m4"))
    defined = re.findall(r"_DEFUN\(\[?(AX_\w+)", own)
    if set(re.findall(r"(?m)^\s*(AX_[A-Z0-9_]+)\b(?!=)", code)) - set(defined):
        yield Need("autoconf-archive", is_tool=True)


def _macro_arguments(text: str, start: int) -> list[str]:
    """Return the arguments, without their quotes, of the m4 macro whose name ends at `start`."""
    arguments, depth = [""], 0
    for character in text[start : start + 4000] if text.startswith("(", start) else "":
        depth += (character in "([") - (character in ")]")
        if depth == 0:
            break
        if depth == 1 and character == ",":
            arguments.append("")
        else:
            arguments[-1] += character
    return [argument.strip("([] \t\n\\") for argument in arguments]


def makefile_code(directory: Path) -> str:
    """Return the code of the makefile in `directory`, with all that it includes or calls below."""
    code = code_of(*(directory / name for name in MAKEFILES))
    included = re.findall(r"(?m)^-?include +(\w[\w.-]*(?:/\w[\w.-]*)*) *$", code)
    # A script that stands for the compiler may add libraries of its own.
    included += re.findall(r"(?m)^(?:CC|CXX|LD) *[:?]?= *\./(\w[\w.-]*)", code)
    code += "\n" + code_of(*(directory / name for name in included))
    make = r"(?:\$[({]MAKE[)}]|\bmake)"
    called = re.findall(rf"\bcd +([\w./-]+) *(?:&&|;) *{make}|{make}.* -C *([\w./-]+)", code)
    for name in dict.fromkeys(map("".join, called)):
        if below := _subdirectory(directory, name):
            code += "\n" + makefile_code(below)
    return code


def makefile_needs(code: str) -> Iterator[Need]:
    """Yield what the text of a plain makefile links with and runs."""
    # Nothing probes for a library here, so one that is named under no condition must be there.
    certain = {need.name for need in linked_libraries(_unconditional_settings(code))}
    used = {need.name for need in linked_libraries(_without_unread_settings(code))}
    for need in linked_libraries(code):
        is_own = re.search(rf"\blib{re.escape(need.name)}\b", code)
        is_required = need.name in certain and not is_own
        yield need._replace(is_required=is_required, is_unused=need.name not in used)
    for program in re.findall(r"(?m)(?:^\t@?|= *)([\w+]+)(?=\s|$)", code):
        if re.fullmatch(r"perl|python3?|m4|cmake|gfortran|f77", program):
            yield Need(program, is_tool=True)
        elif re.fullmatch(r"mpi(cc|CC|cxx|c\+\+)", program):
            yield Need("mpi")
        elif program == "hipcc":
            yield from HIP_NEEDS
    if re.search(r"\$[({](FC|F77|F90)[)}]", code):
        yield Need("gfortran", is_tool=True)


def _without_unread_settings(code: str) -> str:
    """Return a makefile without the lines that set a variable which nothing in it reads."""
    # make's own rules read these, and so do rules in files that we cannot find.
    read = {"CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "LDLIBS", "LOADLIBES", "LIBS"}
    read.update(re.findall(r"(?:\$[({]?|\bexport +)(\w+)", code))
    setting = r"(?m)^(\w+) *[:+?]?=.*"
    return re.sub(
        setting, lambda line: line[0] if line[1] in read else "", code.replace("\\\n", " ")
    )


def _unconditional_settings(code: str) -> str:
    """Return the lines of a makefile that set a variable outside every `if`, and run nothing."""
    lines, depth = [], 0
    for line in code.replace("\\\n", " ").splitlines():
        if re.match(r"\s*ifn?(eq|def)\b", line):
            depth += 1
        elif re.match(r"\s*endif\b", line):
            depth -= 1
        elif not depth and re.fullmatch(
            r"(export +)?\w+\s*[:+?]?=((?!\$\((shell|if) )[^`])*", line
        ):
            lines.append(line)
    return "\n".join(lines)


def linked_libraries(code: str) -> Iterator[Need]:
    """Yield the libraries that `code` names as `-lNAME`, to pkg-config, or in `libraries=[...]`."""
    for modules in re.findall(r'(?:pkg-config|PKG_?CONFIG[)}"])((?: +[\w.+-]+)+)', code):
        yield from _modules(re.sub(r" -\S+", "", modules), False)
    for name in re.findall(r"""(?<![^\s='"])-l([A-Za-z][\w+.-]*)""", code):
        yield Need(name, False)
    for names in re.findall(r"\blibraries\s*=\s*\[([^\]]*)", code):
        yield from (Need(name, False) for name in re.findall(r"""['"]([\w+.-]+)['"]""", names))


def generators(top: Path, needs: Sequence[Need]) -> Iterator[Need]:
    """Yield `bison`, `flex`, `gettext` and `perl` if the tree holds input files for them.

    `needs` are what the build files look for. Without Perl among them, they build no Perl module.
    """
    suffixes = {os.path.splitext(name)[1] for _, _, names in os.walk(top) for name in names}
    for suffix, tool in _TOOL_BY_SUFFIX.items():
        if suffix in suffixes:
            yield Need(tool, is_tool=True)
    if ".xs" in suffixes and any(need.name == "perl" for need in needs):
        yield Need("perl", is_extended=True)
    # A release made by autotools has its translations compiled already.
    if ".po" in suffixes and ".gmo" not in suffixes:
        yield Need("gettext", is_tool=True)


def c_library_tools(directory: Path) -> Iterator[Need]:
    """Yield `getconf` if a build file names it. Every host has it, so no build declares it."""
    names = ("configure.ac", "configure.in", "CMakeLists.txt", "meson.build", *MAKEFILES)
    if re.search(r"\bgetconf\b", code_of(*(directory / name for name in names))):
        yield Need("getconf", False, is_tool=True)


def _modules(text: str, is_required: bool) -> Iterator[Need]:
    """Yield the modules of a list as pkg-config reads it, such as `zlib >= 1.2 expat`."""
    for name, bound in re.findall(r"([^\s<>=!,\[\]]+)(\s*[<>=!]+\s*[^\s,]+)?", text):
        if re.fullmatch(r"[\w.+-]+", name):
            yield Need(name, is_required, _bounds(bound))


def _bounds(text: str) -> str:
    found = re.findall(rf"([<>!]=?|==?)\s*({_NUMBER})", text)
    return ",".join(
        f"{'==' if sign == '=' else sign}{number}" for sign, number in found if sign != "!"
    )
