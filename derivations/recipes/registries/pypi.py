"""The rules for PyPI's wheels and sdists that are needed to plan builds, without a network."""

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from derivations.recipes.lockfile import Lock, Pin, Used
from derivations.recipes.platforms import Platform
from derivations.recipes.python_names_and_markers import project_name, upstream_version
from derivations.recipes.recipe import Build, Check, Recipe, Seal, Source
from derivations.recipes.registries.rules import Rules

_COMMENT = re.compile(r"(?:^|\s)#.*")
_SITE_PACKAGES = re.compile(r"\$\{?site_packages\b")
# The wheels that a source distribution asks to be built with come before the system's own.
_INSTALL_TOOLS = """
mv .tools /build/tools
for wheel in /build/tools/*.whl; do
    python3 -c 'import sys; del sys.path[0]; import install_project
install_project.install(*sys.argv[1:])' "$wheel" /build/tools lib
done
export PATH=/build/tools/bin:$PATH PYTHONPATH=/build/tools/lib${PYTHONPATH:+:$PYTHONPATH}
"""


def is_sdist(pin: Pin) -> bool:
    return not pin.file.endswith(".whl")


def _source(pin: Pin) -> Source:
    return Source(pypi=f"{pin.name}/{pin.file}", index=pin.index, sha256=pin.sha256)


class PypiRules(Rules):
    import_keys = ("hashes",)
    ships_libraries = False
    names_python_projects = True
    pins_sources = True

    def normal_name(self, name: str) -> str:
        return project_name(name)

    def source_problem(self, text: str) -> tuple[str, str] | None:
        if text.count("/") != 1:
            return "pypi names a project and one of its files", "write PROJECT/FILE"
        return None

    def package_of_source(self, text: str) -> str:
        return text.partition("/")[0]

    def built_package(self, recipe: Recipe) -> str:
        if not recipe.source:
            return ""
        if recipe.source[0].pypi:
            return self.package_of_source(recipe.source[0].pypi)
        name = recipe.name
        if backend := recipe.backend:
            name = backend.variant_of or name.removesuffix(f"-{backend.name}")
        if name.startswith("py3-") or recipe.build.system == "python":
            return name.removeprefix("py3-")
        return name if _SITE_PACKAGES.search(_COMMENT.sub("", recipe.build.script)) else ""

    def installed_packages(self, directory: str, platform: Platform) -> Iterator[str]:
        for packages in filter(os.path.isdir, (f"{directory}/{d}" for d in platform.python_dirs)):
            for entry in sorted(os.listdir(packages)):
                stem, _, suffix = entry.rpartition(".")
                if suffix in ("dist-info", "egg-info") and "-" in stem:
                    yield "==".join(stem.split("-")[:2])

    def unmet_need(self, used: Used, version: str) -> str:
        # Imported late, as a run with nothing to do seldom gets here.
        from packaging.specifiers import SpecifierSet

        try:
            fits = SpecifierSet(used.needs).contains(upstream_version(version), prereleases=True)
        except ValueError:
            fits = False
        return "" if fits else f"needs {used.name}{used.needs}"

    def is_source(self, pin: Pin) -> bool:
        return is_sdist(pin)

    def recipe_for_pin(self, pin: Pin, lock: Lock, importer: Recipe) -> Recipe | None:
        if not is_sdist(pin):
            return None
        tools = (replace(_source(tool), into=".tools", unpack=False) for tool in pin.build)
        # The solver has met these requirements, and the import holds them.
        solved = [
            *lock.request.omit,
            *(p.name for p in lock.packages),
            *(u.name for u in lock.held),
        ]
        return Recipe(
            name=pin.name,
            version=pin.version.replace("!", "."),
            license=pin.license,
            group=importer.group,
            requires=importer.requires,
            build_requires=importer.build_requires,
            provides={"pypi": (f"{pin.name}=={pin.version}",)},
            source=(_source(pin), *tools),
            build=Build(system="python", before=_INSTALL_TOOLS if pin.build else ""),
            seal=Seal(host_libraries=importer.seal.host_libraries),
            check=Check(ignore_requirements=(*solved, *importer.check.ignore_requirements)),
        )


RULES = PypiRules()
