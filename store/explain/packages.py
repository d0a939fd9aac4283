"""What bills of materials and provenance say of a package: addresses and licences."""

import contextlib
import re

from packageurl import PackageURL

from derivations.derivation import Package
from store.explain.graph import Node
from store.objects.manifest import About, about_of

# In Debian's machine-readable copyright files, the first line of this field names the licence.
_DEBIAN_LICENSE = re.compile(rb"^License:[ \t]*(\S[^\n]*)", re.MULTILINE)
_MOST_READ = 4 << 20


def about(node: Node) -> About:
    """Return the description and licences: the recipe's if there is one, else the manifest's."""
    if node.step:
        return about_of(node.step)
    return node.found.manifest.about if node.found else About()


def package_url(package: Package) -> PackageURL:
    name, version = package.name, package.version
    if package.registry == "debian":
        return PackageURL("deb", "debian", name, version)
    if package.registry == "conda":
        return PackageURL("conda", None, name, version, {"channel": "conda-forge"})
    return PackageURL("pypi", None, name, version)


def package_licenses(node: Node) -> dict[str, list[str]]:
    """Debian's index has no licences, so those are read from the imported copyright files."""
    found = {name: [text] for name, text in about(node).package_licenses.items()}
    for package in node.derivation.packages if node.derivation else ():
        if package.registry == "debian" and node.found and package.name not in found:
            file = f"{node.found.location}/share/doc/{package.name}/copyright"
            with contextlib.suppress(OSError), open(file, "rb") as stream:
                named = _DEBIAN_LICENSE.findall(stream.read(_MOST_READ))
                found[package.name] = sorted({n.decode(errors="replace").strip() for n in named})
    return found
