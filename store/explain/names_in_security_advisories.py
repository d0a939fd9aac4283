"""List the software in a store path, under the names by which security advisories know it."""

import re
from collections.abc import Iterable, Iterator
from typing import get_args

import msgspec
from packaging.utils import canonicalize_version

from derivations.derivation import Derivation, Package, Step
from derivations.recipes import recipe
from derivations.recipes.python_names_and_markers import project_name
from derivations.upstream_repositories import Upstreams
from store.objects.manifest import About
from store.registries.interface import Registry, registry_named

GIT = "GIT"
_METADATA = re.compile(
    r"(?:.*/)?(?:site|dist)-packages/(?P<vendor>[^/]+/)?(?:.*/)?"
    r"(?P<name>[^-/]+)-(?P<version>[0-9][^-/]*)(?:-[^/]*)?\.(?:dist|egg)-info"
)
_ON_A_FORGE = re.compile(r"https?://(?:github|gitlab)\.com/[\w.-]+/[\w.-]+")


class AdvisoryName(msgspec.Struct, frozen=True):
    """A name in one of OSV's `ecosystems`, of which the first that has advisories is used.

    In the ecosystem GIT, `name` is a repository.
    """

    ecosystems: tuple[str, ...]
    name: str
    version: str


class Software(msgspec.Struct, frozen=True):
    """A recipe's own code, an imported package, or a copy that the package `inside` bundles.

    `doubt` says why its `names` are missing or uncertain. With neither, it has no advisories.
    """

    name: str
    version: str
    names: tuple[AdvisoryName, ...]
    is_imported: bool = False
    inside: str = ""
    doubt: str = ""


def software_in(
    derivation: Derivation, about: About, files: Iterable[str], step: Step | None, known: Upstreams
) -> list[Software]:
    """Return the software in the store path with these `files`. `step` is its recipe's build."""
    registries = [registry_named(package.registry) for package in derivation.packages]
    # A distribution repairs Python packages and keeps their versions, so only its advisories fit.
    python = [] if about.source_packages else list(_python_projects(files))
    found = [
        _imported(package, registry, about, python, known)
        for package, registry in zip(derivation.packages, registries, strict=True)
    ]
    if derivation.script or derivation.added:
        found.append(_built(derivation, about, step, python, known))
    listed = {name for software in found for name in software.names}
    return found + [
        project for project in python if project.inside or project.names[0] not in listed
    ]


def repository_in(address: str) -> str:
    """Return the repository on GitHub or GitLab that `address` lies in, or ""."""
    return found[0] if (found := _ON_A_FORGE.match(address)) else ""


def repository_key(address: str) -> str:
    """Return the part of a git repository's address that all its spellings share."""
    bare = re.sub(r"^[\w+]+://(?:[^/@]*@)?(?:www\.)?|^[\w.-]+@", "", address.strip().lower())
    return bare.replace(":", "/", 1).rstrip("/").removesuffix(".git")


def in_repositories(repositories: Iterable[str], version: str) -> tuple[AdvisoryName, ...]:
    return tuple(AdvisoryName((GIT,), repository_key(one), version) for one in repositories)


def registries_with_advisories() -> dict[str, Registry]:
    """Return each registry that advisories are filed by, under the name of its ecosystem."""
    registries = map(registry_named, get_args(recipe.Registry))
    return {registry.ecosystem: registry for registry in registries if registry.ecosystem}


def _python_projects(files: Iterable[str]) -> Iterator[Software]:
    registries = registries_with_advisories().items()
    ecosystems = tuple(name for name, one in registries if one.rules.names_python_projects)
    candidates = (name for name in files if name.endswith("-info"))
    for found in filter(None, map(_METADATA.fullmatch, candidates)):
        name, version = project_name(found["name"]), found["version"]
        inside = (found["vendor"] or "").rstrip("/")
        yield Software(name, version, (AdvisoryName(ecosystems, name, version),), inside=inside)


def _imported(
    package: Package, registry: Registry, about: About, python: list[Software], known: Upstreams
) -> Software:
    name, version, doubt = package.name, package.version, ""
    if source := about.source_packages.get(name):
        ecosystems = known.suites.get(source.suite, (f"{registry.ecosystem}:{source.suite}",))
        names: tuple[AdvisoryName, ...] | None
        names = (AdvisoryName(ecosystems, source.name, source.version or version),)
        if not source.version:
            doubt = "its lock file lacks the version of its source package; lock it again"
    elif registry.rules.names_python_projects:
        names = (AdvisoryName((registry.ecosystem,), project_name(name), version),)
    elif registry.ecosystem:
        names, doubt = (), "its source package is not recorded, and no recipe here gives its path"
    else:
        # A C library often has the name of its Python binding, which another package installs.
        own = [project for project in python if _is_same_release(project.version, version)]
        if (names := _by_name(name, version, own, known)) is None:
            names, doubt = (), "its upstream is not known"
    return Software(name, version, names, is_imported=True, doubt=doubt)


def _built(
    derivation: Derivation,
    about: About,
    step: Step | None,
    python: list[Software],
    known: Upstreams,
) -> Software:
    name, version = derivation.name, derivation.version
    if about.upstream:
        repositories = [] if about.upstream == "none" else [about.upstream]
        return Software(name, version, in_repositories(repositories, version))
    main = step.recipe.source[0] if step and step.recipe.source else None
    labels = [name, *(text.partition("=")[0] for own in about.provides.values() for text in own)]
    if main and main.registry:
        registry = registry_named(main.registry)
        package = registry.rules.package_of_source(main.registry_file)
        labels.append(registry.source_identity(main.label, package)[0])
    by_name = (_by_name(label, version, python, known) or () for label in labels)
    names = [found for some in by_name for found in some]
    addresses = (step.sources[0].source.git, main.url) if step and main else ("", "")
    if repository := addresses[0] or repository_in(addresses[1]) or repository_in(about.homepage):
        names += in_repositories([repository], version)
    doubt = 'its recipe does not say `upstream = "REPOSITORY"` or "none"'
    if not step:
        doubt = "it was built without `upstream`, and no recipe here gives it; scan with its recipe"
    return Software(name, version, tuple(dict.fromkeys(names)), doubt="" if names else doubt)


def _by_name(
    name: str, version: str, python: list[Software], known: Upstreams
) -> tuple[AdvisoryName, ...] | None:
    """Return the names of the Python project in a package and of its upstream, or None."""
    normal, upstream = project_name(name), known.of_package(name)
    names = in_repositories(upstream.repositories, version) if upstream else ()
    for project in (project for project in python if not project.inside):
        # As in pytorch and matplotlib-base.
        is_like = project.name in normal and _is_same_release(project.version, version)
        if project.name in (normal, normal.removeprefix("py3-")) or is_like:
            return (*project.names, *names)
    return names if upstream else None


def _is_same_release(in_metadata: str, version: str) -> bool:
    return canonicalize_version(in_metadata.partition("+")[0]) == canonicalize_version(version)
