"""Let views start version 1's conda scripts that pip had wrapped in sh, such as `torchrun`.

They name `bin/python` in their own package, where there is none. Sealing now unwraps them.
"""

import os
import re

from store.base.disk import read_bytes
from store.views.launchers import script_trampoline
from store.views.merge import View

PIP_WRAPPER = re.compile(
    rb"""#!/bin/sh\n'''exec' "?(.*)/(bin/python[\d.]*)"? "\$0" "\$@"\n' '''\n"""
)


def unwrapped_scripts(view: View) -> dict[str, bytes]:
    """New content, by name, that starts the view's own Python."""
    scripts = {}
    for name, (entry, owner, source) in view.items():
        is_script = entry.kind == "exec" and len(entry.sites) == 1 and not entry.binary
        if not is_script or name[:4] != "bin/" or owner.platform.rules > 1:
            continue
        if found := PIP_WRAPPER.match(text := read_bytes(f"{owner.location}/{source}")):
            prefix, python = map(os.fsdecode, found.groups())
            if prefix == owner.site_values.get(owner.name) and python in view:
                scripts[name] = script_trampoline(name, python) + text[found.end() :]
    return scripts
