"""The generated files that a store path should have, where it lies."""

import contextlib
import os
import posixpath
import re
from collections.abc import Mapping, Sequence

from blake3 import blake3

from derivations.tree import FOLDER, Entry, Tree
from store.base.disk import read_bytes
from store.export.profiles import profile_files, profile_names
from store.objects.area import RECORD_FILE
from store.objects.manifest import GENERATED
from store.objects.path import StorePath
from store.objects.place import dependency_links
from store.views.launchers import LAUNCH_FILE, package_launch_script
from store.views.record import VIEW_FILE

Generated = Mapping[str, bytes | str]
_EXPORT = re.compile(rb'(?:case ":\$\{|export )(\w+)')


def dependencies(path: StorePath) -> list[StorePath]:
    """Its run-time closure: in its own tree, or where an absolute link says that a path lies."""
    return [path.dependency(used) for used in path.manifest.references]


def generated_of(path: StorePath, closure: Sequence[StorePath], own: bool) -> Generated:
    """A file's bytes or a link's text, by name. The manifest, tree and place are not among them."""
    script = package_launch_script(path.manifest, [used.manifest for used in closure])
    with contextlib.suppress(OSError):
        if os.path.isfile(file := f"{path.location}/{LAUNCH_FILE}"):
            found = read_bytes(file)
            script = found if _in_order(found) == _in_order(script) else script
    elsewhere = {used.name: used.location for used in closure if used.root != path.root}
    files: dict[str, bytes | str] = {LAUNCH_FILE: script}
    files |= dependency_links(path.manifest, elsewhere)
    if not own and _is_exported(path):
        files |= {name: item.data for name, item in profile_files(path, closure, elsewhere).items()}
    return files


def _is_exported(path: StorePath) -> bool:
    marks = [f"{path.root}/{VIEW_FILE}", f"{path.root}/{RECORD_FILE}"]
    marks += [f"{path.location}/{name}" for name in profile_names(path)]
    return any(map(os.path.exists, marks))


def with_generated(tree: Tree, generated: Generated) -> Tree:
    whole = tree | {GENERATED: FOLDER, f"{GENERATED}/deps": FOLDER}
    for name, value in generated.items():
        parents = []
        parent = name
        while (parent := posixpath.dirname(parent)) and parent not in whole:
            parents.append(parent)
        whole |= dict.fromkeys(reversed(parents), FOLDER)
        if isinstance(value, str):
            whole[name] = Entry("link", value)
        else:
            whole[name] = Entry("file", blake3(value).hexdigest(), len(value))
    return whole


def _in_order(script: bytes) -> list[bytes]:
    """A recipe and its manifest list variables in different orders, which changes nothing."""
    lines = [(_EXPORT.match(line), line) for line in script.split(b"\n")]
    exports = iter(sorted(((m[1], line) for m, line in lines if m), key=lambda pair: pair[0]))
    return [next(exports)[1] if match else line for match, line in lines]
