"""List a PyPI project's files, from the indexes and from pip's find-links."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import canonicalize_name
from unearth import Link
from unearth.collector import IndexPage, parse_html_page

from derivations.addresses import Address, split_address
from store.context import Context
from store.errors import StoreError
from store.fetch.downloads import UnavailableError, downloads_for
from store.fetch.registries import registry_places

# What a page says of a file, and where to get it. Only the address may be printed.
File = tuple[Link, Address]


def project_files(context: Context, project: str, by_digest: bool = False) -> Iterator[File]:
    """The files of `project`, place by place. Raises StoreError at the end if one can't be read.

    An index is read from its first mirror that has the project. With `by_digest` the caller seeks
    a file whose digest it knows, and each mirror is read.
    """
    name, downloads = canonicalize_name(project), downloads_for(context)
    places = registry_places(context.settings, "pypi", by_digest)
    failures: list[UnavailableError] = []
    for place in places.links:
        try:
            yield from (f for f in _listed(context, place) if _is_of(name, f[0].filename))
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
        hint = "check the network, your login and pip's settings"
        if failures[0].reason == "forbidden":
            hint += "; an index that says 403 for what it lacks must let its top page be read"
        raise StoreError("download", f"cannot read the index: {failures[0]}", hint)


def _lacks_project(context: Context, index: Address, error: UnavailableError) -> bool:
    """Whether `error` shows that the index lacks a project, so that another may give it.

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


def listed_sha256(link: Link) -> str:
    """The digest that the index gives for a file, or "" if it gives none."""
    digest = str(link.hash) if link.hash_name == "sha256" else ""
    return digest.lower() if re.fullmatch("[0-9A-Fa-f]{64}", digest) else ""


def _links(context: Context, page: Address) -> list[File]:
    data, final = downloads_for(context).read_page(page)
    links = parse_html_page(IndexPage(Link(final), data, None, "text/html"))
    return [(link, page.link(link.url_without_fragment)) for link in links]


def _listed(context: Context, place: Address) -> list[File]:
    path = unquote(place.path.reveal())
    if path.endswith((".whl", ".tar.gz", ".zip")):
        return [(Link(place.reveal()), place)]
    if place.scheme == "file" and os.path.isdir(path):
        urls = [file.as_uri() for file in sorted(Path(path).iterdir())]
        return [(Link(url), split_address(url)) for url in urls]
    return _links(context, place)


def _is_of(name: str, file: str) -> bool:
    project = file.partition("-")[0] if file.endswith(".whl") else file.rpartition("-")[0]
    return canonicalize_name(project) == name
