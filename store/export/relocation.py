"""The files of an export that hold its absolute path, and the script that rewrites them."""

import os
import shlex
from collections.abc import Sequence

from derivations.file_tree import Entry
from store.base.detect_directory_kind import SITES_LIST
from store.base.templates import render
from store.objects.embedded_prefixes import mapped_back
from store.objects.generated_trees import TreePlan, file_node, is_twin
from store.objects.manifest import PLACE_FILE
from store.objects.store_path import StorePath
from store.objects.unsafe_path_characters import unsafe_characters


def files_with_sites(closure: Sequence[StorePath], view: TreePlan) -> list[str]:
    own = (f"{p.path}/{name}" for p in closure for name, e in p.tree.items() if e.sites)
    return sorted([*own, *_twins(view)])


def _twins(view: TreePlan) -> dict[str, str]:
    """Map each twin in `view` to its original."""
    return {
        name: os.path.normpath(f"{name}/../{node.entry.value}")
        for name, node in view.items()
        if is_twin(node.entry)
    }


def relocation_files(closure: Sequence[StorePath], view: TreePlan) -> TreePlan:
    """Plan `store-relocate` and its list of the files that hold an absolute path.

    Neither names the export's present place, so a run that was cut short can be run again.
    """
    where = {path.name: path.path for path in closure}
    rooms, calls, unsafe = [], [], dict[str, str]()
    for path in closure:
        used = set()
        for name, entry in sorted(pair for pair in path.tree.items() if pair[1].sites):
            file = f"{path.path}/{name}"
            used |= {site.package for site in entry.sites}
            calls.append(_rewrite_call(file, entry, where))
            if entry.binary:
                room = min(site.length - len(where[site.package]) - 1 for site in entry.sites)
                rooms.append((room, file))
            elif not path.manifest.derivation.packages:
                text = b"".join(mapped_back(f"{path.location}/{name}", entry, path.site_values))
                unsafe |= dict.fromkeys(unsafe_characters(name, entry, text), file)
        if used:
            pairs = (word for name in sorted(used) for word in (name, where[name]))
            calls.append(shlex.join(["record", f"{path.path}/{PLACE_FILE}", *pairs]))
    calls += [shlex.join(["twin", *pair]) for pair in sorted(_twins(view).items())]
    check = [shlex.join(["require_room", str(room), file]) for room, file in sorted(rooms)[:1]]
    check += [shlex.join(["refuse_character", *pair]) for pair in sorted(unsafe.items())]
    script = render("export", "store-relocate", calls="\n".join(check + calls))
    listing = b"".join(os.fsencode(file) + b"\n" for file in files_with_sites(closure, view))
    return {"bin/store-relocate": file_node(script, "exec"), SITES_LIST: file_node(listing)}


def _rewrite_call(file: str, entry: Entry, where: dict[str, str]) -> str:
    words, done, fixed = [], 0, entry.size
    for site in entry.sites:
        words += [str(site.offset - done), str(site.length * entry.binary), where[site.package]]
        done = site.offset + site.length
        fixed += len(where[site.package]) + 1 - site.length
    mode = "555" if entry.kind == "exec" else "444"
    return shlex.join(["rewrite", file, mode, str(fixed), *words])
