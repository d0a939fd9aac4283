"""What bills of materials and provenance say of a package: addresses and licences."""

import contextlib
import glob
import re
from collections.abc import Iterable
from email.parser import HeaderParser
from urllib.parse import quote, urlsplit, urlunsplit

from packageurl import PackageURL
from packaging.utils import canonicalize_name

from derivations.derivation import Package, Step
from derivations.recipes.lockfile import Pin
from derivations.recipes.recipe import Source
from store.base.disk import read_head
from store.explain.graph import Node
from store.objects.manifest import About, about_of

# In Debian's machine-readable copyright files, the first line of this field names the licence.
_DEBIAN_LICENSE = re.compile(rb"^License:[ \t]*(\S[^\n]*)", re.MULTILINE)
# An older one can only be seen to refer to the licence's text.
_COMMON_LICENSE = re.compile(rb"/usr/share/common-licenses/([\w.+-]*\w)")
_MOST_READ = 4 << 20


def about(node: Node) -> About:
    """Return the description and licences: the recipe's if there is one, else the manifest's."""
    if node.step:
        return about_of(node.step)
    return node.found.manifest.about if node.found else About()


def package_url(package: Package, file: str = "", suite: str = "") -> PackageURL:
    """`file` is its pin's, and `suite` Debian's. Without them the URL has fewer qualifiers."""
    name, version, (folder, _, last) = package.name, package.version, file.rpartition("/")
    if package.registry == "debian":
        facts = {"arch": last.removesuffix(".deb").rpartition("_")[2], "distro": suite}
        return PackageURL("deb", "debian", name, version, facts)
    if package.registry == "conda":
        facts = {"channel": "conda-forge", "subdir": folder}
        if found := re.search(r"-([^-]+)\.(conda|tar\.bz2)$", last):
            facts |= {"build": found[1], "type": found[2]}
        return PackageURL("conda", None, name, version, facts)
    return PackageURL("pypi", None, name, version, {"file_name": last})


def source_address(source: Source) -> str:
    """A URI. A registry's file has its package URL, which holds for every mirror."""
    if source.pypi:
        version = re.search(r"-([0-9][^-]*?)(\.tar\.\w+|\.\w+|-.*\.whl)$", source.label)
        name, facts = source.pypi.partition("/")[0], {"file_name": source.label}
        return str(PackageURL("pypi", None, name, version[1] if version else None, facts))
    if source.debian:
        name, _, rest = source.label.partition("_")
        number, _, arch = re.sub(r"\.(orig|debian|tar|diff|dsc|deb)\b.*", "", rest).partition("_")
        facts = {"arch": arch or "source", "file_name": source.label}
        return str(PackageURL("deb", "debian", name, number or None, facts))
    if source.path:
        return quote(source.label)
    return as_uri(f"{source.git}#{source.commit}" if source.git else source.url)


def as_uri(address: str) -> str:
    """With escapes for what a user may write in an address, but a URI cannot hold."""
    scheme, host, path, query, fragment = urlsplit(re.sub("%(?![0-9A-Fa-f]{2})", "%25", address))
    rest = (quote(part, safe="%/:@!$&'()*+,;=?") for part in (path, query, fragment))
    return urlunsplit((scheme, host, *rest))


def debian_suites(steps: Iterable[Step]) -> dict[str, str]:
    """The suite of each pinned file that a recipe asks for as NAME/SUITE, and of its siblings.

    A lock does not record suites, so any other file is taken to be of the platform's first.
    """
    pins, asked = list[Pin](), dict[tuple[str, str], str]()
    for step in steps:
        if (table := step.recipe.imports) and table.registry == "debian":
            pins += step.pins
            named = dict(
                text.split("/", 1) for text in (*table.packages, *table.prefer) if "/" in text
            )
            asked |= {_origin(pin): named[pin.name] for pin in step.pins if pin.name in named}
    return {pin.file: asked[_origin(pin)] for pin in pins if _origin(pin) in asked}


def _origin(pin: Pin) -> tuple[str, str]:
    """Packages that were built together lie in one directory of the pool."""
    return pin.file.rpartition("/")[0], pin.version


def package_licenses(node: Node) -> dict[str, list[str]]:
    """Where a registry's index has no licence, it is read from the imported files."""
    found = {name: [text] for name, text in about(node).package_licenses.items()}
    for package in node.derivation.packages if node.derivation else ():
        if node.found and package.name not in found:
            if package.registry == "debian":
                found[package.name] = _debian_licenses(node.found.location, package.name)
            elif package.registry == "pypi":
                folder = f"{node.found.location}/{node.found.platform.site_packages}"
                found[package.name] = _wheel_licenses(folder, package.name)
    return found


def _debian_licenses(location: str, name: str) -> list[str]:
    text = _head(f"{location}/share/doc/{name}/copyright")
    named = _DEBIAN_LICENSE.findall(text) or _COMMON_LICENSE.findall(text)
    return sorted({name.decode(errors="replace").strip() for name in named})


def _wheel_licenses(folder: str, name: str) -> list[str]:
    for info in glob.glob("*.dist-info", root_dir=folder):
        if canonicalize_name(info.partition("-")[0]) == canonicalize_name(name):
            told = HeaderParser().parsestr(
                _head(f"{folder}/{info}/METADATA").decode(errors="replace")
            )
            classes = (c for c in told.get_all("Classifier", ()) if c.startswith("License ::"))
            # The old field may hold a licence's whole text.
            first = told.get("License", "").strip().partition("\n")[0]
            choices = (
                told.get_all("License-Expression", []),
                [text.rpartition("::")[2].strip() for text in classes],
                [first] * (first not in ("", "UNKNOWN")),
            )
            return next(filter(None, choices), [])
    return []


def _head(file: str) -> bytes:
    with contextlib.suppress(OSError):
        return read_head(file, _MOST_READ)
    return b""
