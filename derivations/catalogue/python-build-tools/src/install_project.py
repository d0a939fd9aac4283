"""Build the project in the working directory, and install it into $out.

The arguments are settings for its PEP 517 backend, as KEY=VALUE.
"""

import email
import os
import platform
import sys
import sysconfig
import tomllib
import zipfile
from collections.abc import Iterator
from functools import cached_property
from importlib import metadata

import build
import installer
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelContentElement, WheelFile
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

# On PyPI these only wrap programs, or choose a version, which a stack does itself.
NOT_NEEDED = {"cmake", "ninja", "patchelf", "oldest-supported-numpy", "pip", "pytest-runner"}
# These would otherwise compile in a directory of a random name, which reaches the result.
TAKE_BUILD_DIR = ("mesonpy", "scikit_build_core")


def check_build_requirements(texts: set[str]) -> None:
    """Exit if one is missing, as some projects then leave their compiled part out in silence."""
    missing = []
    for wanted in map(Requirement, sorted(texts)):
        if wanted.name.lower() in NOT_NEEDED or (wanted.marker and not wanted.marker.evaluate()):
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


def backend_name() -> str:
    if not os.path.exists("pyproject.toml"):
        return ""
    with open("pyproject.toml", "rb") as file:
        return str(tomllib.load(file).get("build-system", {}).get("build-backend", ""))


def read_settings(words: list[str]) -> dict[str, str | list[str]]:
    values: dict[str, list[str]] = {}
    for word in words:
        key, equals, value = word.removeprefix("-C").partition("=")
        if not equals or key.startswith("-D"):
            sys.exit(f"error: args holds {word}: write KEY=VALUE, such as setup-args=-Dx=1")
        values.setdefault(key, []).append(value)
    return {key: items[0] if len(items) == 1 else items for key, items in values.items()}


class Wheel(WheelFile):
    """Reads a wheel as pip does, where installer is stricter or fails."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        super().__init__(archive)
        self.archive = archive

    @cached_property
    def scripts(self) -> dict[str, str]:
        """The function of each script. Of two scripts with one name, the later counts."""
        if "entry_points.txt" not in self.dist_info_filenames:
            return {}
        points = metadata.PathDistribution(zipfile.Path(self.archive, f"{self.dist_info_dir}/"))
        groups = (
            points.entry_points.select(group=f"{kind}_scripts") for kind in ("console", "gui")
        )
        return {point.name: point.value for group in groups for point in group}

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
        wheel = project.build("wheel", "/build/wheel", settings)
    except (build.BuildException, build.BuildBackendException) as error:
        sys.exit(f"error: {error}")
    install(wheel, os.environ["out"], os.environ["site_packages"])  # noqa: SIM112


if __name__ == "__main__":
    main()
