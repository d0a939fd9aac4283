"""Find the addresses and licences that bills of materials and provenance give for a package."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from urllib.parse import quote, urlsplit, urlunsplit

from packageurl import PackageURL

from derivations.derivation import Derivation, Package, Step
from derivations.recipes.recipe import Source
from store.explain.graph import Node
from store.objects.manifest import About, about_of
from store.objects.store_path import StorePath
from store.registries.interface import Registry, registry_named


def about(node: Node) -> About:
    """Return a package's description and licences: from its recipe, or else from its manifest."""
    if node.step:
        return about_of(node.step)
    return node.found.manifest.about if node.found else About()


def package_url(package: Package, qualifiers: Mapping[str, str] = {}) -> PackageURL:
    """Return the package URL (purl) of an imported package.

    See `pin_qualifiers` for `qualifiers`.
    """
    return _url(registry_named(package.registry), package.name, package.version, qualifiers)


def pin_qualifiers(steps: Iterable[Step]) -> dict[str, dict[str, str]]:
    """Return package URL (purl) qualifiers for each file that the builds import, by its SHA-256."""
    imports = defaultdict(list)
    for step in steps:
        if step.recipe.imports:
            imports[step.recipe.imports.registry].append(step)
    found: dict[str, dict[str, str]] = {}
    for name, own in imports.items():
        by_file = registry_named(name).file_qualifiers(own)
        found |= {
            pin.sha256.lower(): by_file.get(pin.file, {}) for step in own for pin in step.pins
        }
    return found


def _url(
    registry: Registry, name: str, version: str | None, qualifiers: Mapping[str, str]
) -> PackageURL:
    facts = {**registry.url_qualifiers, **qualifiers}
    return PackageURL(registry.url_type, registry.url_namespace, name, version, facts)


def source_address(source: Source) -> str:
    """Return a source's URI. A registry's file has its package URL, which holds for any mirror."""
    if source.registry:
        registry = registry_named(source.registry)
        package = registry.rules.package_of_source(source.registry_file)
        return str(_url(registry, *registry.source_identity(source.label, package)))
    if source.path:
        return quote(source.label)
    return as_uri(f"{source.git}#{source.commit}" if source.git else source.url)


def as_uri(address: str) -> str:
    """Return `address` with escapes for the characters that a URI cannot hold."""
    scheme, host, path, query, fragment = urlsplit(re.sub("%(?![0-9A-Fa-f]{2})", "%25", address))
    rest = (quote(part, safe="%/:@!$&'()*+,;=?") for part in (path, query, fragment))
    return urlunsplit((scheme, host, *rest))


def imported_licenses(
    derivation: Derivation, told: About, path: StorePath | None
) -> dict[str, list[str]]:
    """Return the licences of each imported package, from its lock file or its files in `path`."""
    found = {name: [text] for name, text in told.package_licenses.items()}
    for package in derivation.packages:
        if path and package.name not in found:
            registry = registry_named(package.registry)
            found[package.name] = registry.licenses(
                path.location, derivation.platform, package.name
            )
    return found
