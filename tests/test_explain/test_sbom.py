"""Bills of materials and provenance."""

import json
import re
from types import SimpleNamespace

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from derivations.catalogue import Catalogue
from derivations.derivation import closure
from derivations.file_hashing import file_digest
from derivations.plan.plan_builds import plan
from store.explain.package_urls_and_licences import imported_licenses
from store.explain.sbom import sbom
from store.objects.manifest import about_of
from store.objects.store_path import StorePath
from tests.support.driver import write_files


def valid(document):
    """Its components by name, after CycloneDX's own schema has passed it."""
    validator = JsonStrictValidator(SchemaVersion.V1_6)
    assert validator.validate_str(json.dumps(document)) is None
    assert validator.validate_str(json.dumps(document | {"bomFormat": "other"})) is not None
    top = [document["metadata"]["component"], *document.get("components", ())]
    references = {c["bom-ref"] for outer in top for c in (outer, *outer.get("components", ()))}
    for needs in document["dependencies"]:
        assert {needs["ref"], *needs.get("dependsOn", ())} <= references
    return {component["name"]: component for component in top}


def test_the_sbom_has_licences_and_the_packages_inside_imports(stack):
    assert "tool" not in valid(stack.call(sbom, "app"))
    found = valid(stack.store.json("sbom", stack.app.location, "--build"))
    assert (found["deep"]["scope"], found["tool"]["scope"]) == ("required", "excluded")
    assert found["deep"]["licenses"] == [{"expression": "MIT OR Apache-2.0"}]
    assert found["left"]["licenses"] == [{"license": {"name": "Ours, all rights reserved"}}]
    assert found["right"]["licenses"] == [{"license": {"id": "BSD-3-Clause"}}]
    content = {"name": "store:content", "value": stack.app.manifest.content}
    assert content in found["app"]["properties"]
    (bash,) = (c for c in found["shell"]["components"] if c["name"] == "bash")
    assert re.fullmatch(
        r"pkg:conda/bash@5\.2.*\?build=h\w+&.*&subdir=linux-64&type=conda", bash["purl"]
    )
    assert bash["scope"] == "excluded"
    assert bash["licenses"] == [{"license": {"id": "GPL-3.0-or-later"}}]


def test_the_rocm_torch_and_a_private_address_need_no_build(planned):
    toml = f'[[source]]\nurl = "https://me:secret@example.org/a.tgz?secret"\nsha256 = "{"a" * 64}"'
    planned.store.recipe("private", "true", toml=toml)
    document = planned.call(sbom, "py3-torch-rocm", "private")
    found = valid(document)
    steps = closure(plan(Catalogue(), ["py3-torch-rocm"]), "run")
    listed = {p["hashes"][0]["content"] for c in found.values() for p in c.get("components", ())}
    assert listed == {pin.sha256 for step in steps for pin in step.pins}
    assert found["private"]["externalReferences"][0]["url"] == "https://example.org/a.tgz"
    purls = {p["name"]: p["purl"] for c in found.values() for p in c.get("components", ())}
    assert purls["libc6"].endswith("?arch=amd64&distro=sid")
    assert purls["python3"].endswith("?arch=amd64&distro=trixie")
    assert "secret" not in json.dumps(document)


def test_every_source_has_an_address_and_a_digest(planned):
    sha256 = f'sha256 = "{"a" * 64}"'
    sources = {
        f'pypi = "a-b/a_b-1.2.tar.gz", {sha256}': "pkg:pypi/a-b@1.2?file_name=a_b-1.2.tar.gz",
        f'debian = "pool/main/t/tt/tt_2.orig.tar.xz", {sha256}': (
            "pkg:deb/debian/tt@2?arch=source&file_name=tt_2.orig.tar.xz"
        ),
        f'url = "https://example.org/source/t/tensorboard/a b[1].tgz", {sha256}': (
            "https://example.org/source/t/tensorboard/a%20b%5B1%5D.tgz"
        ),
        f'git = "git@example.org:a/b", commit = "{"b" * 40}"': f"ssh://example.org/a/b#{'b' * 40}",
        'path = "recipe.toml"': "recipe.toml",
    }
    toml = f"source = [{', '.join(f'{{ {source} }}' for source in sources)}]"
    planned.store.recipe("sourced", "true", toml=toml)
    references = valid(planned.call(sbom, "sourced"))["sourced"]["externalReferences"]
    assert {reference["url"] for reference in references} == set(sources.values())
    kinds = sorted(reference["hashes"][0]["alg"] for reference in references)
    assert kinds == ["BLAKE3", "SHA-1", "SHA-256", "SHA-256", "SHA-256"]


def test_a_wheels_licence_is_read_from_its_metadata(tmp_path):
    (step,) = plan(Catalogue(), ["py3-installer"], "el8_amd64_gcc13")
    text = b"Name: installer\nClassifier: License :: OSI Approved :: MIT License\n\nLicense: no"
    info = f"{step.derivation.platform.site_packages}/installer-0.7.0.dist-info/METADATA"
    write_files(tmp_path / step.path, {info: text})
    found = SimpleNamespace(location=tmp_path / step.path, platform=step.derivation.platform)
    assert imported_licenses(step.derivation, about_of(step), found) == {
        "installer": ["MIT License"]
    }


def test_debians_licences_are_read_from_copyright_files(tmp_path):
    (step,) = plan(Catalogue(), ["make"], "deb13_amd64_gcc14")
    text = "Files: *\nLicense: GPL-3+\n License: no field\n\nFiles: doc/*\nLicense: GFDL-1.3\n"
    write_files(tmp_path / step.path, {"share/doc/make/copyright": text.encode()})
    path = StorePath(str(tmp_path), step.path)
    assert imported_licenses(step.derivation, about_of(step), path) == {
        "make": ["GFDL-1.3", "GPL-3+"]
    }


def test_provenance_names_the_subject_and_all_that_went_into_it(stack):
    lines = stack.store("provenance", "app", "--closure").stdout.splitlines()
    deep, *_, app = map(json.loads, lines)
    assert len(lines) == 5
    assert app["predicateType"] == "https://slsa.dev/provenance/v1"
    subject = {"name": stack.app.path, "digest": {"storeContent": stack.app.manifest.content}}
    assert app["subject"] == [subject]
    assert deep["subject"][0] in app["predicate"]["buildDefinition"]["resolvedDependencies"]
    digest = file_digest(str(stack.store.recipes / "deep/fix.patch"))
    patch = {"name": "fix.patch", "digest": {"blake3": digest}}
    assert patch in deep["predicate"]["buildDefinition"]["resolvedDependencies"]
    times = app["predicate"]["runDetails"]["metadata"]
    assert "2020" < times["startedOn"] <= times["finishedOn"]
