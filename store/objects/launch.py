"""The launch script, which a sealed trampoline reads from the top of whatever tree it lies in.

It is generated for each tree, so one trampoline works in a store path, a view and the sandbox.
"""

import shlex
from collections.abc import Sequence

from derivations.platforms import Platform
from store.base.shells import TOP, sh_lines_if_absent, sh_word
from store.base.templates import render
from store.objects.environment import closure_variables
from store.objects.manifest import GENERATED, Manifest

LAUNCH_FILE = f"{GENERATED}/launch"


def package_launch_script(manifest: Manifest, references: Sequence[Manifest]) -> bytes:
    """Return the script of a store path, whose closure lies behind `.store/deps`."""
    closure = [(m, f"{TOP}/{GENERATED}/deps/{m.derivation.name}") for m in references]
    closure.append((manifest, TOP))
    platform, lines = manifest.derivation.platform, sh_lines_if_absent(closure_variables(closure))
    prefixes = [prefix for _, prefix in reversed(closure)]
    return launch_script(platform, prefixes, lines, platform.loader, platform.python_dirs)


def launch_script(
    platform: Platform,
    prefixes: Sequence[str],
    lines: Sequence[str] = (),
    loader: str = "",
    python_dirs: Sequence[str] = (),
) -> bytes:
    """Return a script that runs `lines`, then seeks a program and its libraries in `prefixes`."""
    return render(
        "objects",
        "launch.sh",
        environment="\n".join(lines),
        prefixes=" ".join(map(sh_word, prefixes)),
        library_dirs=shlex.join(platform.library_dirs),
        python_dirs=shlex.join(python_dirs),
        loader=shlex.quote(loader),
    )
