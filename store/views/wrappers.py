"""Mend, in views, the scripts that pip has wrapped because its Python's path was long.

Such a script of a conda package starts `bin/python` in that package's own prefix, where there is
none. Sealing leaves it so, since another result would need new rules, and so new ids.
"""

import os
import re

from store.base.disk import read_bytes
from store.views.launchers import python_trampoline
from store.views.merge import View

_WRAPPER = re.compile(rb"""#!/bin/sh\n'''exec' "?(.*)/(bin/python[\d.]*)"? "\$0" "\$@"\n' '''\n""")


def mended_scripts(view: View) -> dict[str, bytes]:
    """New content, by name, that starts the view's own Python."""
    scripts = {}
    for name, (entry, owner, source) in view.items():
        if entry.kind != "exec" or len(entry.sites) != 1 or entry.binary or name[:4] != "bin/":
            continue
        if found := _WRAPPER.match(text := read_bytes(f"{owner.location}/{source}")):
            prefix, python = map(os.fsdecode, found.groups())
            if prefix == owner.site_values.get(owner.name) and python in view:
                scripts[name] = python_trampoline(name, python, []) + text[found.end() :]
    return scripts
