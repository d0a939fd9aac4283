"""Find the libraries that wheels carry in their `.libs` directories, and tell their versions."""

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from derivations.upstream_repositories import Upstreams
from store.base.disk import read_bytes
from store.context import Context
from store.explain.names_in_security_advisories import Software, in_repositories
from store.verify.read_store_path_files import PathFiles

# auditwheel writes PACKAGE.libs/NAME-DIGEST.so.VERSION, and once wrote PACKAGE/.libs.
_BUNDLED = re.compile(
    r".*-packages/(?P<wheel>[^/]+?)(?:/.*)?\.libs[^/]*/"
    r"(?P<name>[^/]+?)(?:-[0-9a-f]{8})*(?:\.\d[^/]*)?\.so(?:\.[^/]*)?"
)


def bundled_libraries(context: Context, path: PathFiles, known: Upstreams) -> Iterator[Software]:
    """Yield each library that a wheel in `path` bundles. Those of one upstream count as one."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    candidates = (name for name, entry in path.tree.items() if ".libs" in name and entry.is_file)
    for found in filter(None, map(_BUNDLED.fullmatch, candidates)):
        owners = (
            name
            for name, upstream in known.upstream.items()
            if any(fnmatch.fnmatchcase(found["name"], pattern) for pattern in upstream.libraries)
        )
        groups[found["wheel"], next(owners, found["name"])].append(found[0])
    for (wheel, name), files in groups.items():
        upstream = known.upstream.get(name)
        if not (upstream and upstream.libraries):
            yield Software(
                name, "", (), inside=wheel, doubt="its upstream and version are not known"
            )
        elif not (versions := _versions(context, path, files, upstream.version_text)):
            yield Software(name, "", (), inside=wheel, doubt="its version is not known")
        else:
            for version in versions:
                names = in_repositories(upstream.repositories, version)
                yield Software(name, version, names, inside=wheel)


def _versions(context: Context, path: PathFiles, files: Sequence[str], pattern: str) -> list[str]:
    with context.store.scratch() as scratch:
        targets = {name: f"{scratch}/{number}" for number, name in enumerate(files)}
        path.fetch(targets)
        contents = map(read_bytes, filter(os.path.exists, targets.values()))
        found = {text for data in contents for text in re.findall(pattern.encode(), data)}
    return sorted(map(os.fsdecode, found))
