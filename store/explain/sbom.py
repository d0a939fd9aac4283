"""Write a closure as a CycloneDX 1.6 bill of materials."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from cyclonedx.exception.model import InvalidUriException
from cyclonedx.model import (
    ExternalReference,
    ExternalReferenceType,
    HashAlgorithm,
    HashType,
    Property,
    XsUri,
)
from cyclonedx.model.bom import Bom
from cyclonedx.model.component import Component, ComponentScope, ComponentType
from cyclonedx.model.dependency import Dependency
from cyclonedx.model.license import DisjunctiveLicense, License, LicenseExpression
from cyclonedx.schema.schema import SchemaVersion1Dot6
from cyclonedx.spdx import fixup_id, is_expression
from packageurl import PackageURL

from derivations.derivation import Input, Step, closure
from derivations.upstream_repositories import Upstreams, read_upstreams
from derivations.url_parsing import public_page
from store import __version__
from store.context import Context
from store.explain.graph import Node, graph_of
from store.explain.names_in_security_advisories import Software, software_in
from store.explain.package_urls_and_licences import (
    about,
    as_uri,
    imported_licenses,
    package_url,
    pin_qualifiers,
    source_address,
)
from store.objects.store_path_syntax import platform_of
from store.realise.rebuild_in_empty_store import step_of
from store.realise.resolve_names import Request

_HEADER = {
    "$schema": "http://cyclonedx.org/schema/bom-1.6.schema.json",
    "bomFormat": "CycloneDX",
    "specVersion": "1.6",
}


def sbom(context: Context, request: Request, build: bool = False) -> dict[str, Any]:
    """Return the bill of materials of the run-time closure, as CycloneDX's JSON data.

    With `build`, it also lists the build-time dependencies, with the scope "excluded".
    """
    graph = graph_of(context, request, build)
    shipped = {node.path for node in graph_of(context, request).nodes} if build else None
    # Nearest first, so that one plan serves a path and all that it needs.
    planned: dict[str, Step] = {}
    for node in graph.nodes:
        if node.derivation and not node.step and not node.derivation.added:
            if node.path not in planned and (
                found := step_of(context, node.path, (), node.derivation)
            ):
                planned |= {step.path: step for step in closure([found]) if not step.is_stored}
            node.step = planned.get(node.path)
    qualifiers = pin_qualifiers(closure(node.step for node in graph.nodes if node.step))
    upstreams = read_upstreams(context.catalogue.directories)
    components = {
        node: _component(node, shipped is None or node.path in shipped, qualifiers, upstreams)
        for node in graph.nodes
    }
    if len(graph.roots) == 1:
        top = components[graph.roots[0]]
    else:
        name = " ".join(goal.name for goal in graph.roots)
        top = Component(name=name, type=ComponentType.APPLICATION, bom_ref="closure")
    bom = Bom(components=[component for component in components.values() if component is not top])
    bom.metadata.component = top
    bom.metadata.tools.components.add(
        Component(name="store", version=__version__, type=ComponentType.APPLICATION)
    )
    needs = {top.bom_ref: [components[goal] for goal in graph.roots]}
    for node, component in components.items():
        needs[component.bom_ref] = [*(components[n] for _, n in node.needs), *component.components]
        needs |= {package.bom_ref: [] for package in component.components}
    bom.dependencies = [
        Dependency(ref, [Dependency(other.bom_ref) for other in others])
        for ref, others in needs.items()
    ]
    if absent := [node.name for node in graph.nodes if not node.found]:
        context.reporter.warn(
            f"not realised, so listed without content digests or the licences in their files: "
            f"{', '.join(absent)}"
        )
    # The library's `register_dependency`, which its writer calls too, takes quadratic time.
    text = bom.as_json(view_=SchemaVersion1Dot6)  # type: ignore[attr-defined]
    document: dict[str, Any] = json.loads(text)
    return document | _HEADER


def _component(
    node: Node, shipped: bool, qualifiers: Mapping[str, dict[str, str]], upstreams: Upstreams
) -> Component:
    told, derivation = about(node), node.derivation
    files = node.found.tree if node.found else ()
    software = software_in(derivation, told, files, node.step, upstreams) if derivation else []
    facts = {"id": node.id, "platform": platform_of(node.path)}
    if node.found:
        facts["content"] = node.found.manifest.content
        facts["method"] = node.found.manifest.provenance.method
        for copy in node.found.manifest.old_copies:
            facts[f"static-copy:{copy.replacement.key}:{copy.file}"] = copy.replacement.old
    if derivation:
        for one in derivation.replaces:
            facts[f"runs-with:{one.key}"] = one.new
            if any(used.kind == "original" for used in derivation.dependencies):
                facts[f"built-against:{one.key}"] = one.old
        facts |= {f"option:{name}": value for name, value in derivation.options.items()}
        facts |= {f"patch:{patch.name}": patch.digest for patch in derivation.patches}
    scope = ComponentScope.REQUIRED if shipped else ComponentScope.EXCLUDED
    return Component(
        name=node.name,
        version=node.version,
        type=ComponentType.LIBRARY,
        bom_ref=node.path,
        purl=PackageURL("generic", None, node.name, node.version),
        scope=scope,
        description=told.description or None,
        licenses=_licenses([told.license] if told.license else []),
        external_references=_references(node, public_page(told.homepage)),
        properties=[
            *(Property(name=f"store:{key}", value=value) for key, value in facts.items()),
            *_known_as(one for one in software if not one.is_imported),
        ],
        components=_packages(node, scope, qualifiers, software),
    )


def _packages(
    node: Node,
    scope: ComponentScope,
    qualifiers: Mapping[str, dict[str, str]],
    software: Sequence[Software],
) -> Iterator[Component]:
    if not node.derivation:
        return
    licenses = imported_licenses(node.derivation, about(node), node.found)
    imported = {one.name: one for one in software if one.is_imported}
    for package in node.derivation.packages:
        yield Component(
            name=package.name,
            version=package.version,
            type=ComponentType.LIBRARY,
            bom_ref=f"{node.path}#{package.name}",
            purl=package_url(package, qualifiers.get(package.sha256, {})),
            scope=scope,
            hashes=[HashType(alg=HashAlgorithm.SHA_256, content=package.sha256)],
            licenses=_licenses(licenses.get(package.name, [])),
            properties=_known_as([imported[package.name]]),
        )


def _known_as(software: Iterable[Software]) -> Iterator[Property]:
    for known in (name for one in software for name in one.names):
        value = f"{known.ecosystems[0]} {known.name} {known.version}"
        yield Property(name="store:advisory-name", value=value)


def _references(node: Node, homepage: str) -> Iterator[ExternalReference]:
    kinds = ExternalReferenceType
    with contextlib.suppress(InvalidUriException, ValueError):
        if homepage:
            yield ExternalReference(type=kinds.WEBSITE, url=XsUri(as_uri(homepage)))
    if not node.derivation:
        return
    for number, source in enumerate(node.derivation.sources):
        # Only a recipe knows a source's address.
        address = source_address(node.step.sources[number].source) if node.step else ""
        yield ExternalReference(
            type=kinds.VCS if source.kind == "git" else kinds.SOURCE_DISTRIBUTION,
            url=XsUri(address or f"urn:store:source:{source.digest}"),
            hashes=[_hash(source)],
        )


def _hash(source: Input) -> HashType:
    digest = source.digest.removeprefix("sha256:")
    if source.kind == "git" or digest != source.digest:
        algorithm = HashAlgorithm.SHA_1 if len(digest) == 40 else HashAlgorithm.SHA_256
    else:
        algorithm = HashAlgorithm.BLAKE3
    return HashType(alg=algorithm, content=digest)


def _licenses(texts: Sequence[str]) -> list[License]:
    """Turn licence texts into CycloneDX's licences.

    Its schema allows an expression only if it is the sole licence. A text that is no SPDX id is
    given as a name.
    """
    if len(texts) == 1 and not fixup_id(texts[0]) and is_expression(texts[0]):
        return [LicenseExpression(texts[0])]
    return [
        DisjunctiveLicense(id=known) if (known := fixup_id(text)) else DisjunctiveLicense(name=text)
        for text in texts
    ]
