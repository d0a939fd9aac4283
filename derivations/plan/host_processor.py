"""Describe this machine's processor, for the id of a build that compiles for it."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from derivations import canonical
from derivations.recipes.recipe import Recipe

# The compiler flags that mean "for the processor that runs this compiler".
NATIVE_FLAG = r"-m(arch|tune|cpu)=native"
# The lines of /proc/cpuinfo, on x86-64 and aarch64, that say what such flags would give.
_MODEL = ("vendor_id", "cpu family", "model", "CPU implementer", "CPU part")
_DETAILS = ("stepping", "cache size", "flags", "CPU variant", "Features")


def processor_for(recipe: Recipe, flags: Mapping[str, Sequence[str]]) -> str:
    """Return `host_processor()` if the recipe or the project's `flags` ask for it, and else ''."""
    words = (word for own in flags.values() for word in own)
    if recipe.build.native or any(re.search(NATIVE_FLAG, word) for word in words):
        return host_processor()
    return ""


@cache
def host_processor() -> str:
    """Return the model and a digest of its features, as in `AuthenticAMD 25 1 (0a1b2c3d4e5f)`."""
    with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
        lines = {tuple(part.strip() for part in line.split(":", 1)) for line in file}
    # A machine may have cores of several kinds.
    known = sorted(line for line in lines if line[0] in (*_MODEL, *_DETAILS))
    model = " ".join(value for wanted in _MODEL for key, value in known if key == wanted)
    return f"{model} ({canonical.digest('processor', known)[:12]})"
