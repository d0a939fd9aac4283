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
from store.fetch.registries import find_links, registry_urls

# What a page says of a file, and where to get it. Only the address may be printed.
File = tuple[Link, Address]


def project_files(context: Context, project: str, all_mirrors: bool = False) -> Iterator[File]:
    """The files of `project`, place by place. Raises StoreError at the end if one is down.

    An index is read from its first mirror that has the project, or with `all_mirrors` from each.
    """
    name = canonicalize_name(project)
    failures: list[UnavailableError] = []
    forbidden: list[UnavailableError] = []
    answered = False
    for place in find_links(context.settings):
        try:
            yield from (f for f in _listed(context, place) if _is_of(name, f[0].filename))
        except UnavailableError as error:
            if error.reason != "gone":
                failures.append(error)
    for index in registry_urls(context.settings, "pypi"):
        errors = []
        found = False
        for mirror in downloads_for(context).mirrored([index]):
            try:
                yield from _links(context, mirror / f"{name}/")
            except UnavailableError as error:
                errors.append(error)
            else:
                found = True
                if not all_mirrors:
                    break
        answered |= found or any(error.reason == "gone" for error in errors)
        if all_mirrors or not found:
            failures += [error for error in errors if error.reason == "download"]
            forbidden += [error for error in errors if error.reason == "forbidden"]
    # An index in a bucket says 403 for what it lacks, and pip goes on to the next.
    if failures := failures + ([] if answered else forbidden):
        raise StoreError(
            "download",
            f"cannot read the index: {failures[0]}",
            "check the network and pip's settings",
        )
    for refusal in forbidden:
        context.reporter.warn(f"{refusal}, so {name} is not taken from there")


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
