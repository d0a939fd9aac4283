"""Read a source tree, and guess how it is built. None of its code is run."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from derivations.errors import InputError
from store.author import detect_dependencies
from store.author.detect_dependencies import MAKEFILES, Need, code_of, first, project_call, text_of

# Where projects that have several build systems keep them.
_PLACES = ("", "build/cmake", "cmake", "build/meson", "src", "c", "cpp")
# What a package's instructions say if they describe a build with that system.
_COMMANDS = {"meson": "meson", "cmake": "cmake", "autotools": r"/configure\b|autogen|autoreconf"}
# Parts that are not the software, and often need more than it does.
_EXTRAS = re.compile(
    r"(?i)(^|[-_])(tests?|testers?|testing|unit_?tests?|examples?|samples|demos?|docs?|documentation|"
    r"doxygen|gtk[-_]doc|manpages|benchmarks?|fuzz(ers?|ing)?|werror|introspection|vapi)$"
)
# Both Python and sed read this pattern.
_OWN_PREFIX = r"^set *\( *CMAKE_INSTALL_PREFIX +(\S+|.* FORCE) *\)"
_NEGATIONS = re.compile(r"(?i)(^|[-_])(no|disable|skip|without)([-_]|$)")


class Guess(msgspec.Struct):
    """How a source tree seems to be built. `build` is the recipe's `[build]` table."""

    build: dict[str, Any]
    name: str = ""
    version: str = ""
    needs: list[Need] = []
    other_systems: list[str] = []


def guess_build(directory: str, label: str, system: str = "") -> Guess:
    """Guess how the tree in `directory` is built, with `system` if one is given.

    Raises InputError, which calls the tree `label`, if it has no build file of a known kind.
    """
    top = Path(directory)
    systems = list(_systems(top))
    for found, place in systems:
        if system in ("", found):
            guess = _READERS[found](top / place)
            guess.build = {"system": found, **guess.build, "directory": place}
            guess.other_systems = [other for other in dict(systems) if other != found]
            if found == "cmake":
                guess.build |= _without_own_prefix(top, place)
            if found not in ("python", "perl"):
                guess.needs += detect_dependencies.generators(top, tuple(guess.needs))
                guess.needs += detect_dependencies.c_library_tools(top / place)
            return guess
    files = "pyproject.toml, setup.py, meson.build, CMakeLists.txt, configure or Makefile"
    raise InputError(
        "unknown-system",
        f"{label} has no {f'build file for {system}' if system else files}",
        "write a recipe with a script of your own; to take files as they are, use `store add`",
    )


def _systems(top: Path) -> Iterator[tuple[str, str]]:
    """Yield each system that can build the tree, with its directory. The likeliest is first."""
    project = text_of(top / "pyproject.toml")
    is_python = (top / "setup.py").is_file() or re.search(
        r"(?m)^\[(build-system|project)\]", project
    )
    if is_python and not _has_python_only_beside(top):
        yield "python", ""
    if (top / "Makefile.PL").is_file() or (top / "Build.PL").is_file():
        yield "perl", ""
    instructions = _instructions(top)
    for place in _PLACES:
        for system in _configuring_systems(top / place, instructions):
            yield system, place
        # One that was written by hand often only calls one of the systems above.
        if (top / place / "configure").is_file():
            yield "autotools", place
    if (top / "CMakeLists.txt").is_file():
        yield "cmake", ""
    if is_python:
        yield "python", ""
    for place in ("", "src"):
        if any((top / place / name).is_file() for name in MAKEFILES):
            yield "make", place


def _configuring_systems(directory: Path, instructions: str) -> list[str]:
    """Return which of Meson, CMake and autotools have files in `directory`, the likeliest first."""
    has_files = {
        "meson": (directory / "meson.build").is_file(),
        "cmake": bool(project_call(directory / "CMakeLists.txt")),
        "autotools": any((directory / f"configure.{end}").is_file() for end in ("ac", "in")),
    }
    systems = [system for system in has_files if has_files[system]]
    # A system that the authors do not use is often a contribution that builds only a part.
    used = [system for system in systems if re.search(_COMMANDS[system], instructions)]
    if not used and (directory / "configure").is_file():
        used = ["autotools"]
    return sorted(systems, key=lambda system: system not in used)


def _instructions(top: Path) -> str:
    """Return the package's own instructions for building it, in lower case."""
    names = r"(?i)(readme|install|building|compiling)\b"
    texts = (text_of(file).lower() for file in sorted(top.iterdir()) if re.match(names, file.name))
    # automake puts the same INSTALL into every package.
    return "\n".join(text for text in texts if "free software foundation, inc" not in text[:500])


def _has_python_only_beside(top: Path) -> bool:
    """Whether another system installs the project, and Python's build makes no use of that one."""
    if (top / "PKG-INFO").exists() or _drives(top):
        return False
    if any((top / name).is_file() for name in ("configure", "configure.ac", "meson.build")):
        return True
    if not project_call(top / "CMakeLists.txt"):
        return False
    return bool(re.search(r"(?im)^\s*install\s*\(", code_of(*top.glob("**/CMakeLists.txt"))))


def _drives(top: Path) -> str:
    """Return `cmake` or `meson` if a Python project's build runs that, and else ''."""
    table = first(r"(?ms)^\[build-system\](.*?)(?:^\[|\Z)", text_of(top / "pyproject.toml"))
    code = table + code_of(top / "setup.py")
    if re.search(r"(?i)cmake|skbuild|scikit.build", code):
        return "cmake"
    return "meson" if "meson" in code else ""


def _python(directory: Path) -> Guess:
    needs = list(detect_dependencies.linked_libraries(code_of(directory / "setup.py")))
    if (driven := _drives(directory)) == "meson":
        needs += detect_dependencies.meson_needs(directory)
    elif driven:
        needs.append(Need("cmake", is_tool=True))
        if (directory / "CMakeLists.txt").is_file():
            needs += detect_dependencies.cmake_needs(directory)
    if (directory / "Cargo.toml").is_file():
        needs.append(Need("rust", is_tool=True))
    return Guess({}, needs=needs)


def _perl(directory: Path) -> Guess:
    guess = Guess({})
    guess.needs += detect_dependencies.linked_libraries(code_of(directory / "Makefile.PL"))
    if not (directory / "Makefile.PL").is_file():
        guess.needs.append(Need("perl-module-build", is_tool=True))
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        meta = json.loads(text_of(directory / "META.json"))
        guess.name, guess.version = str(meta["name"]), str(meta["version"]).removeprefix("v")
        for phase in ("configure", "build", "runtime"):
            for module in meta["prereqs"].get(phase, {}).get("requires", {}):
                # Perl itself has most of them.
                name = f"perl-{module.replace('::', '-')}"
                guess.needs.append(Need(name, False, is_tool=phase != "runtime"))
    return guess


def _cmake(directory: Path) -> Guess:
    near = [
        *sorted(directory.glob("*/CMakeLists.txt")),
        *sorted(directory.glob("[cC][mM]ake/*.cmake")),
    ]
    own, call = code_of(directory / "CMakeLists.txt"), project_call(directory / "CMakeLists.txt")
    declared = (
        r'(?i)\b(?:cmake_dependent_)?option\s*\(\s*([\w${}]+)\s+"(?:[^"\\]|\\.)*"\s*([^\s)]*)'
    )
    name = first(r'^\s*"?([\w.+-]+)', call)
    args = ["-DBUILD_SHARED_LIBS=ON"]
    kept = {"BUILD_TESTING", *detect_dependencies.cmake_installing_options(directory)}
    for option, default in dict(re.findall(declared, own + code_of(*near))).items():
        option = option.replace("${PROJECT_NAME}", name)
        is_on = default.strip('"').upper() not in ("", "OFF", "FALSE", "NO", "0")
        if _EXTRAS.search(option) and "$" not in option and option not in kept:
            if _NEGATIONS.search(option):
                if not is_on:
                    args.append(f"-D{option}=ON")
            elif is_on:
                args.append(f"-D{option}=OFF")
    version = first(r'\bVERSION\s+"?(\d[\w.]*)', call)
    return Guess({"args": args}, name, version, list(detect_dependencies.cmake_needs(directory)))


def _without_own_prefix(top: Path, place: str) -> dict[str, str]:
    """Return a `before` that removes the lines by which a CMake project overrides our prefix."""
    file = Path(place, "CMakeLists.txt")
    if not re.search(f"(?im){_OWN_PREFIX}", text_of(top / file)):
        return {}
    return {"before": f"sed -i -E '/{_OWN_PREFIX}/Id' {file}"}


def _is_extra(directory: Path, option: str) -> bool:
    """Whether `option` turns on a part such as `docs`, whose directory installs no program."""
    if not _EXTRAS.search(option):
        return False
    parts = directory.glob(f"{option.removesuffix('s')}*")
    code = code_of(*(part / name for part in parts for name in ("Makefile.am", "meson.build")))
    installs = r"(?m)^\s*s?bin_PROGRAMS|\bexecutable\s*\([^)]*\binstall\s*:\s*true"
    return not re.search(installs, code)


def _meson(directory: Path) -> Guess:
    call = project_call(directory / "meson.build")
    options = code_of(directory / "meson.options", directory / "meson_options.txt")
    args = []
    for option, rest in re.findall(
        r"(?s)\boption\s*\(\s*'([\w-]+)'(.*?)(?=\boption\s*\(|\Z)", options
    ):
        kind, value = (first(rf"\b{key}\s*:\s*'?(\w+)", rest) for key in ("type", "value"))
        off = {"boolean": "false", "feature": "disabled"}.get(kind, value)
        if _is_extra(directory, option) and not _NEGATIONS.search(option) and value != off:
            args.append(f"-D{option}={off}")
    return Guess(
        {"args": args},
        first(r"'([\w.+-]+)'", call),
        first(r"\bversion\s*:\s*'(\d[\w.]*)'", call),
        list(detect_dependencies.meson_needs(directory)),
    )


def _autotools(directory: Path) -> Guess:
    own = code_of(directory / "configure.ac", directory / "configure.in")
    options = dict.fromkeys(re.findall(r"AC_ARG_ENABLE\(\s*\[?([\w-]+)", own))
    args = ["--disable-static"] if re.search(r"\b(LT_INIT|A[CM]_PROG_LIBTOOL)\b", own) else []
    args += [f"--disable-{option}" for option in options if _is_extra(directory, option)]
    named = re.search(r"AC_INIT\(\s*\[?([\w.+-]+)\]?\s*,\s*\[?(\d[\w.]*)?", own)
    return Guess(
        {"args": args},
        named[1] if named else "",
        (named and named[2]) or "",
        list(detect_dependencies.autoconf_needs(directory)),
    )


def _make(directory: Path) -> Guess:
    code = detect_dependencies.makefile_code(directory)
    # The system sets PREFIX and prefix. These are the makefile's other names for where to install.
    places = re.findall(
        r"(?im)^(\w*(?:prefix|dir|dest|install|path|root)\w*)[ \t]*[:?]?=[ \t]*"
        r"(?:\$[({]DESTDIR[)}])?/usr(?:/local)?(/[\w./-]*)?[ \t]*$",
        code,
    )
    installing = first(r"(?ms)^(install[\w-]*[ \t]*:.*)", code)
    args = [
        f"{name}=$out{below.rstrip('/')}"
        for name, below in dict(places).items()
        if name.lower() != "prefix" and (not below or name in installing)
    ]
    return Guess({"args": args}, needs=list(detect_dependencies.makefile_needs(code)))


_READERS: dict[str, Callable[[Path], Guess]] = {
    "python": _python,
    "perl": _perl,
    "meson": _meson,
    "cmake": _cmake,
    "autotools": _autotools,
    "make": _make,
}
