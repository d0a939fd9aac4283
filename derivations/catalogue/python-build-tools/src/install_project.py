"""Build the project in the working directory, and install it into $out.

The arguments are settings for its PEP 517 backend, as KEY=VALUE. It runs on Python 3.9 and later.
"""

import contextlib
import email
import glob
import os
import platform
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from functools import cached_property
from importlib import metadata
from typing import NoReturn, Union

import build
import installer
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelContentElement, WheelFile
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pyproject_hooks import quiet_subprocess_runner

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# On PyPI these only wrap the program of that name.
PROGRAMS = {"cmake", "ninja", "patchelf"}
# These only choose a version or download packages, which a stack does itself.
NOT_NEEDED = {"oldest-supported-numpy", "pip", "pytest-runner"}
# Puts a directory that lies beside this .pth file in front of the standard site-packages.
IN_FRONT = (
    "import sys; sys.path.insert("
    "[p.endswith('-packages') for p in [*sys.path, '-packages']].index(True), "
    "sys._getframe(1).f_locals['sitedir'] + '/{}')\n"
)
# These would otherwise compile in a directory of a random name, which reaches the result.
TAKE_BUILD_DIR = ("mesonpy", "scikit_build_core")
Settings = dict[str, Union[str, list[str]]]


def check_build_requirements(texts: set[str]) -> None:
    """Exit if one is missing, as some projects then leave their compiled part out in silence."""
    missing = []
    programs = set()
    for wanted in map(Requirement, sorted(texts)):
        if wanted.name.lower() in NOT_NEEDED or (wanted.marker and not wanted.marker.evaluate()):
            continue
        if wanted.name.lower() in PROGRAMS:
            programs.add(wanted.name.lower())
            continue
        try:
            found = metadata.version(wanted.name)
        except metadata.PackageNotFoundError:
            missing.append(str(wanted))
            continue
        if not wanted.specifier.contains(found, prereleases=True):
            print(f"warning: the project asks for {wanted}, and is built with {found}")
    if missing:
        sys.exit(f"error: the project is built with {', '.join(missing)}: add it to build-requires")
    require_programs(programs)


def require_programs(names: set[str]) -> None:
    if missing := sorted(name for name in names if not shutil.which(name)):
        listed = ", ".join(f'"{name}"' for name in missing)
        sys.exit(
            f"error: the project is built with {' and '.join(missing)}: "
            f"add {listed} to build-requires, as in build-requires = [{listed}]"
        )


def explain_failure(settings: Settings) -> None:
    """Exit if a build has failed for lack of something that pyproject.toml does not list."""
    with contextlib.suppress(build.BuildException, build.BuildBackendException):
        # The output of this second run would push the build's own error out of sight.
        project = build.ProjectBuilder(".", runner=quiet_subprocess_runner)
        check_build_requirements(project.get_requires_for_build("wheel", settings))
    if os.path.exists("setup.py"):
        with open("setup.py", errors="replace") as file:
            require_programs({"cmake"} if "cmake" in file.read().lower() else set())


def check_version(file: str) -> None:
    """Exit if the wheel `file` has the version that a project takes when it cannot ask git."""
    found, wanted = os.path.basename(file).split("-")[1], os.environ["version"]  # noqa: SIM112
    if is_placeholder(found) and not is_placeholder(wanted):
        problem = f"the project calls itself {found}, and the recipe says {wanted}"
        if os.environ.get("IS_CHECKOUT"):
            return print(f"warning: {problem}")
        sys.exit(
            f"error: {problem}. It may ask git for its version, and a build has no history. "
            "Use its source distribution, or write $version into its files under [build] before."
        )


def is_placeholder(text: str) -> bool:
    try:
        return "unknown" in text.lower() or not any(Version(text).release)
    except InvalidVersion:
        return False


def is_part_of_python(name: str) -> bool:
    """Whether the interpreter's own package holds this project, as it does setuptools."""
    root = os.environ.get("PYTHON3_ROOT", "")
    path = glob.glob(f"{root}/lib/python3*/*-packages") if root else []
    held = (found.metadata["Name"] or "" for found in metadata.distributions(path=path))
    return canonicalize_name(name) in map(canonicalize_name, held)


def backend_name() -> str:
    if not os.path.exists("pyproject.toml"):
        return ""
    with open("pyproject.toml", "rb") as file:
        return str(tomllib.load(file).get("build-system", {}).get("build-backend", ""))


def read_settings(words: list[str]) -> Settings:
    values: dict[str, list[str]] = {}
    for word in words:
        key, equals, value = word.removeprefix("-C").partition("=")
        if not equals or key.startswith("-D"):
            sys.exit(f"error: args holds {word}: write KEY=VALUE, such as setup-args=-Dx=1")
        values.setdefault(key, []).append(value)
    return {key: items[0] if len(items) == 1 else items for key, items in values.items()}


class EntryPoints(metadata.Distribution):
    """Parses the text of entry_points.txt, which the standard library does only for a package."""

    def __init__(self, text: str) -> None:
        self.text = text

    def read_text(self, filename: str) -> str:
        return self.text

    def locate_file(self, path: object) -> NoReturn:
        raise NotImplementedError


class Wheel(WheelFile):
    """Reads a wheel as pip does, where installer is stricter or fails."""

    @cached_property
    def scripts(self) -> dict[str, str]:
        """The function of each script. Of two scripts with one name, the later counts."""
        if "entry_points.txt" not in self.dist_info_filenames:
            return {}
        points = EntryPoints(super().read_dist_info("entry_points.txt"))
        groups = ("console_scripts", "gui_scripts")
        return {
            p.name: p.value for group in groups for p in points.entry_points if p.group == group
        }

    def read_dist_info(self, filename: str) -> str:
        if filename != "entry_points.txt":
            return super().read_dist_info(filename)
        return "\n".join(["[console_scripts]", *map(" = ".join, self.scripts.items())])

    def get_contents(self) -> Iterator[WheelContentElement]:
        for (path, digest, size), stream, is_executable in super().get_contents():
            top, _, below = path.partition("/")
            # The data directory need not be spelt as in the wheel's own name.
            if top.endswith(".data"):
                if not below:
                    sys.exit(f"error: {path} in the project's wheel is no directory")
                if below.startswith("scripts/") and below.removeprefix("scripts/") in self.scripts:
                    continue
                path = f"{self.data_dir}/{below}"
            yield (path, digest, size), stream, is_executable


def install(file: str, out: str, site_packages: str) -> None:
    with Wheel.open(file) as wheel:
        wanted = email.message_from_string(wheel.read_dist_info("METADATA"))["Requires-Python"]
        if not SpecifierSet(wanted or "").contains(found := platform.python_version()):
            sys.exit(f"error: the project needs Python {wanted}, and the platform has {found}")
        if is_part_of_python(wheel.distribution) and out == os.environ["out"]:  # noqa: SIM112
            # Two packages cannot hold the same file, so this one goes aside and is found first.
            aside = f"{wheel.distribution}-{wheel.version}.first"
            os.makedirs(f"{out}/{site_packages}", exist_ok=True)
            with open(f"{out}/{site_packages}/00-{wheel.distribution}.pth", "w") as pth:
                pth.write(IN_FRONT.format(aside))
            site_packages += f"/{aside}"
        scheme = {
            "purelib": f"{out}/{site_packages}",
            "platlib": f"{out}/{site_packages}",
            "headers": f"{out}/include/python{sysconfig.get_python_version()}/{wheel.distribution}",
            "scripts": f"{out}/bin",
            "data": out,
        }
        destination = SchemeDictionaryDestination(scheme, "/usr/bin/python3", "posix")
        installer.install(wheel, destination, {"INSTALLER": b"store\n"})


def main() -> None:
    settings = read_settings(sys.argv[1:])
    try:
        project = build.ProjectBuilder(".")
        check_build_requirements(project.build_system_requires)
        if backend_name().startswith(TAKE_BUILD_DIR):
            settings.setdefault("build-dir", "/build/tree")
        try:
            wheel = project.build("wheel", "/build/wheel", settings)
        except build.BuildBackendException:
            explain_failure(settings)
            raise
    except (build.BuildException, build.BuildBackendException) as error:
        sys.exit(f"error: {error}")
    check_version(wheel)
    install(wheel, os.environ["out"], os.environ["site_packages"])  # noqa: SIM112


if __name__ == "__main__":
    main()
