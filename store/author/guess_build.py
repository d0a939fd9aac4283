"""Read a source tree, and guess how it is built. None of its code is run."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from derivations.errors import InputError

# Where projects that have several build systems keep them.
_PLACES = ("", "build/cmake", "cmake", "build/meson", "src", "c", "cpp")
# Parts that are not the software, and often need more than it does.
_EXTRAS = re.compile(
    r"(?i)(^|[-_])(tests?|testing|unit_?tests?|examples?|samples|demos?|docs?|documentation|"
    r"doxygen|gtk[-_]doc|manpages|benchmarks?|fuzz(ers?|ing)?|werror|introspection|vapi)$"
)
_NEGATIONS = re.compile(r"(?i)(^|[-_])(no|disable|skip|without)([-_]|$)")
_MAKE = """\
make PREFIX="$out" prefix="$out"
make install PREFIX="$out" prefix="$out"
"""
_MAX_BYTES = 1 << 22


class Guess(msgspec.Struct):
    """How a source tree seems to be built.

    `build` is the recipe's `[build]` table, and `tools` are recipes for its `build-requires`.
    `needs` are the libraries that the build files require, and `may_use` all that they look for,
    both under the names that those files use.
    """

    build: dict[str, Any]
    name: str = ""
    version: str = ""
    tools: list[str] = []
    needs: list[str] = []
    may_use: list[str] = []


def guess_build(directory: str, label: str) -> Guess:
    """Guess how the tree in `directory` is built. Errors call the tree `label`.

    Raises InputError if it has no build file of a known kind.
    """
    top = Path(directory)
    project = text_of(top / "pyproject.toml")
    if (top / "setup.py").is_file() or re.search(r"(?m)^\[(build-system|project)\]", project):
        guess = Guess({"system": "python"})
        if "fortran" in _project_call(top / "meson.build").lower():
            guess.tools.append("gfortran")
        return guess
    systems: dict[str, Callable[[Path], Guess]] = {
        "meson.build": _meson,
        "CMakeLists.txt": _cmake,
        "configure": _autotools,
        "configure.ac": _autotools,
        "configure.in": _autotools,
    }
    for place in _PLACES:
        for file, read in systems.items():
            if (top / place / file).is_file() and (
                file != "CMakeLists.txt" or _is_cmake(top / place)
            ):
                guess = read(top / place)
                guess.build["directory"] = place
                guess.tools += _generators(top)
                return guess
    if any((top / name).is_file() for name in ("Makefile", "makefile", "GNUmakefile")):
        return Guess({"script": _MAKE}, tools=["gcc", "make", *_generators(top)])
    raise InputError(
        "unknown-system",
        f"{label} has no pyproject.toml, setup.py, meson.build, CMakeLists.txt, configure "
        "or Makefile",
        "write a recipe with a script of your own; to take files as they are, use `store add`",
    )


def text_of(file: Path) -> str:
    """Return the first few megabytes of a text file, or '' if there is no such file."""
    if not file.is_file():
        return ""
    with file.open("rb") as stream:
        return stream.read(_MAX_BYTES).decode("utf-8-sig", errors="replace")


def _code(*files: Path) -> str:
    """Return the text of build files without their comments."""
    return re.sub(r"(?m)(^|\s)(#|dnl\b).*", "", "\n".join(map(text_of, files)))


def _project_call(file: Path) -> str:
    return _first(r"(?im)^\s*project\s*\(([^)]*)", _code(file))


def _first(pattern: str, text: str) -> str:
    return found[1] if (found := re.search(pattern, text)) else ""


def _is_cmake(directory: Path) -> bool:
    return bool(_project_call(directory / "CMakeLists.txt"))


def _cmake(directory: Path) -> Guess:
    near = [
        *sorted(directory.glob("*/CMakeLists.txt")),
        *sorted(directory.glob("[cC][mM]ake/*.cmake")),
    ]
    own, call = _code(directory / "CMakeLists.txt"), _project_call(directory / "CMakeLists.txt")
    declared = (
        r'(?i)\b(?:cmake_dependent_)?option\s*\(\s*([\w${}]+)\s+"(?:[^"\\]|\\.)*"\s*([^\s)]*)'
    )
    name = _first(r'^\s*"?([\w.+-]+)', call)
    args = ["-DBUILD_SHARED_LIBS=ON"]
    for option, default in dict(re.findall(declared, own + _code(*near))).items():
        option = option.replace("${PROJECT_NAME}", name)
        is_on = default.strip('"').upper() not in ("", "OFF", "FALSE", "NO", "0")
        if _EXTRAS.search(option) and "$" not in option and option != "BUILD_TESTING":
            if _NEGATIONS.search(option):
                if not is_on:
                    args.append(f"-D{option}=ON")
            elif is_on:
                args.append(f"-D{option}=OFF")
    # Only what no condition encloses, which here means: is not indented.
    found = re.findall(r"(?im)^([ \t]*)find_package\s*\(\s*([\w.+-]+)([^)]*)", own)
    needs = [package for indent, package, rest in found if not indent and "REQUIRED" in rest]
    fortran = "Fortran" in call or re.search(r"(?im)^enable_language\s*\(\s*Fortran", own)
    return Guess(
        {"system": "cmake", "args": args},
        name,
        _first(r'\bVERSION\s+"?(\d[\w.]*)', call),
        ["gfortran"] if fortran else [],
        needs,
        [package for _, package, _ in found],
    )


def _meson(directory: Path) -> Guess:
    own, call = _code(directory / "meson.build"), _project_call(directory / "meson.build")
    options = _code(directory / "meson.options", directory / "meson_options.txt")
    args = []
    for option, rest in re.findall(
        r"(?s)\boption\s*\(\s*'([\w-]+)'(.*?)(?=\boption\s*\(|\Z)", options
    ):
        kind, value = (_first(rf"\b{key}\s*:\s*'?(\w+)", rest) for key in ("type", "value"))
        off = {"boolean": "false", "feature": "disabled"}.get(kind, value)
        if _EXTRAS.search(option) and not _NEGATIONS.search(option) and value != off:
            args.append(f"-D{option}={off}")
    found = re.findall(r"(?m)^([ \t]*)[^\n]*?\bdependency\s*\(\s*'([\w.+-]+)'([^)]*)", own)
    return Guess(
        {"system": "meson", "args": args},
        _first(r"'([\w.+-]+)'", call),
        _first(r"\bversion\s*:\s*'(\d[\w.]*)'", call),
        ["gfortran"] if "'fortran'" in call.lower() else [],
        [package for indent, package, rest in found if not indent and "required" not in rest],
        [package for _, package, _ in found],
    )


def _autotools(directory: Path) -> Guess:
    own = _code(directory / "configure.ac", directory / "configure.in")
    options = dict.fromkeys(re.findall(r"AC_ARG_ENABLE\(\s*\[?([\w-]+)", own))
    args = ["--disable-static"] if re.search(r"\b(LT_INIT|A[CM]_PROG_LIBTOOL)\b", own) else []
    args += [f"--disable-{option}" for option in options if _EXTRAS.search(option)]
    modules = re.findall(r"(?m)^([ \t]*)PKG_CHECK_MODULES\([^,]*,\s*\[?([\w.+-]+)([^)]*)", own)
    libraries = re.findall(r"AC_CHECK_LIB\(\s*\[?([\w.+-]+)", own)
    named = re.search(r"AC_INIT\(\s*\[?([\w.+-]+)\]?\s*,\s*\[?(\d[\w.]*)?", own)
    return Guess(
        {"system": "autotools", "args": args},
        named[1] if named else "",
        (named and named[2]) or "",
        ["gfortran"] if re.search(r"(?m)^AC_PROG_(FC|F77)\b", own) else [],
        [module for indent, module, rest in modules if not indent and "," not in rest],
        [*(module for _, module, _ in modules), *libraries],
    )


def _generators(top: Path) -> Iterator[str]:
    """Yield `bison` and `flex` if the tree holds input files for them."""
    suffixes = {os.path.splitext(name)[1] for _, _, names in os.walk(top) for name in names}
    for tool, own in (("bison", {".y", ".yy", ".ypp"}), ("flex", {".l", ".ll", ".lpp"})):
        if suffixes & own:
            yield tool
