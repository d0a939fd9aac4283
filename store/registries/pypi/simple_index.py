"""List a Python project's files, from simple indexes in HTML or JSON and from pip's find-links."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urljoin

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from derivations.recipes.platforms import Platform
from derivations.recipes.python_names_and_markers import project_name, python_release
from derivations.url_parsing import Address
from store.context import Context
from store.errors import StoreError
from store.fetch.downloads import UnavailableError, downloads_for
from store.registries.interface import registry_named
from store.registries.requested_indexes import Places

# The formats of PEP 691, as pip asks for them.
_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, "
    "text/html; q=0.01"
)
_SHA256 = re.compile("[0-9a-f]{64}")


class ListedFile(msgspec.Struct, frozen=True):
    """What an index's `page` says of one file. `sha256` is empty if it gives no digest.

    A page may list 20,000 files, so the address is made from `base` and `url` only when needed.
    """

    name: str
    page: Address
    base: str = ""
    url: str = ""
    sha256: str = ""
    requires_python: str | None = None
    is_yanked: bool = False

    @property
    def address(self) -> Address:
        if not self.url:
            return self.page
        try:
            return self.page.link(urljoin(self.base, self.url).partition("#")[0])
        except ValueError:
            # The parser's own message may quote an address with its token.
            problem = f"{self.page} gives no valid address for {self.name}"
            raise StoreError("download", problem, "tell the index's maintainers") from None

    @property
    def is_wheel(self) -> bool:
        return self.name.endswith(".whl")


class _Link(msgspec.Struct, rename="kebab"):
    """One file's entry in a project's page of a Python index, in the JSON form of PEP 691."""

    url: str
    hashes: dict[str, str] = {}
    requires_python: str | None = None
    yanked: bool | str | None = False


class _JsonPage(msgspec.Struct):
    files: list[_Link]


class _HtmlPage(HTMLParser):
    """Collects the links of a page in HTML (PEP 503)."""

    def __init__(self) -> None:
        super().__init__()
        self.base = ""
        self.files: list[_Link] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "base":
            self.base = self.base or values.get("href") or ""
        elif tag == "a" and (url := values.get("href")):
            hashes = dict(parse_qsl(url.partition("#")[2]))
            bounds = values.get("data-requires-python")
            self.files.append(_Link(url, hashes, bounds, "data-yanked" in values))


@lru_cache(1024)
def _admits(bounds: str, release: str) -> bool:
    try:
        return SpecifierSet(bounds).contains(release)
    except InvalidSpecifier:
        return True


def admits_python(bounds: str | None, platform: Platform) -> bool:
    """Return whether the platform's Python meets the Requires-Python `bounds`.

    As in pip, bounds that cannot be parsed are ignored.
    """
    return _admits(bounds or "", python_release(platform))


def project_files(
    context: Context, project: str, by_digest: bool = False, named: str = ""
) -> Iterator[ListedFile]:
    """Yield the files that the Python indexes list for `project`, or only the index `named`.

    Raises StoreError at the end if an index cannot be read. An index is read from its first mirror
    that has the project. With `by_digest` the caller seeks a file whose digest it knows, and each
    mirror is read.
    """
    name, downloads = project_name(project), downloads_for(context)
    places = _places(context, by_digest, named)
    failures: list[UnavailableError] = []
    for place in places.links:
        try:
            yield from (f for f in _listed(context, place) if _is_of(name, f.name))
        except UnavailableError as error:
            if error.reason != "gone":
                failures.append(error)
            elif not by_digest:
                downloads.warn_once(f"{place}, of pip's find-links, does not exist")
    for index in places.urls:
        unread = []
        for mirror in downloads.mirrored([index]):
            try:
                yield from _links(context, mirror / f"{name}/")
            except UnavailableError as error:
                if not _lacks_project(context, mirror, error):
                    unread.append((mirror, error))
            else:
                if not by_digest:
                    for other, _ in unread:
                        downloads.warn_once(f"cannot read {other}, so {mirror} is used instead")
                    break
        else:
            failures += [error for _, error in unread]
    if failures:
        settings = "[indexes] in the settings" if named else "pip's settings"
        hint = f"check the network, your login and {settings}"
        if failures[0].reason == "forbidden":
            hint += "; an index that says 403 for what it lacks must let its top page be read"
        raise StoreError("download", f"cannot read the index: {failures[0]}", hint)


@lru_cache(16)
def _places(context: Context, by_digest: bool, named: str) -> Places:
    return registry_named("pypi").places(context.settings, by_digest, named)


def _lacks_project(context: Context, index: Address, error: UnavailableError) -> bool:
    """Return whether the HTTP `error` means that the Python index does not have the project.

    An index in a bucket says 403 for what it lacks. One that refuses our login says so for its top
    page too, and may well have the project.
    """
    if error.reason == "forbidden":
        try:
            downloads_for(context).read(index / "")
        except UnavailableError:
            return False
        return True
    if index.scheme == "file" and not os.path.isdir(unquote(index.path.reveal())):
        downloads_for(context).warn_once(f"the index {index} does not exist")
    return error.reason == "gone"


def _links(context: Context, page: Address) -> list[ListedFile]:
    """Return the files that a Python index's `page` lists, in HTML or JSON as its content shows."""
    data, base = downloads_for(context).read_page(page, _ACCEPT)
    try:
        if data.lstrip().startswith(b"{"):
            links = msgspec.json.decode(data, type=_JsonPage).files
        else:
            parser = _HtmlPage()
            parser.feed(data.decode(errors="replace"))
            links, base = parser.files, urljoin(base, parser.base)
        return [_listed_file(page, base, link) for link in links]
    except (msgspec.DecodeError, ValueError):
        # The parser's own message may quote an address with its token.
        raise UnavailableError("download", page, "it is not a valid index page") from None


def _listed_file(page: Address, base: str, link: _Link) -> ListedFile:
    name = unquote(link.url.partition("#")[0].partition("?")[0].rpartition("/")[2].strip())
    digest = link.hashes.get("sha256", "").lower()
    sha256 = digest if _SHA256.fullmatch(digest) else ""
    return ListedFile(name, page, base, link.url, sha256, link.requires_python, bool(link.yanked))


def _listed(context: Context, place: Address) -> list[ListedFile]:
    path = unquote(place.path.reveal())
    if path.endswith((".whl", ".tar.gz", ".zip")):
        return [ListedFile(os.path.basename(path), place)]
    if place.scheme == "file" and os.path.isdir(path):
        base = f"{Path(path).as_uri()}/"
        names = sorted(os.listdir(path))
        return [ListedFile(name, place, base, quote(os.fsencode(name))) for name in names]
    return _links(context, place)


def _is_of(name: str, file: str) -> bool:
    project = file.partition("-")[0] if file.endswith(".whl") else file.rpartition("-")[0]
    return project_name(project) == name
