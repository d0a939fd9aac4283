"""Tell the user of a failed pin where to write what a hint asks for, as a pin has no recipe."""

from derivations.catalogue import Catalogue
from derivations.derivation import Step
from derivations.errors import Error
from derivations.plan.match_extensions_to_variants import catalogue_builds
from derivations.recipes.project_pin_tables import ONE_PIN

# The errors that a key of a recipe's `[seal]` can settle.
_SEAL_REASONS = (
    "collision",
    "dangling-link",
    "leftover-prefix",
    "undeclared-library",
    "unreachable-library",
)
# The last line of the log names this file of templates/build.sh if a patch does not apply.
_FAILED_PATCHES = "/build/failed-patches"


def hints_for_pin(catalogue: Catalogue, step: Step, error: Error) -> list[str]:
    """Return the lines to add to the hint of `error`, which ended the build of the pin `step`."""
    if error.reason in _SEAL_REASONS:
        return ["for a pin, write requires and the keys of [seal] in the pin's table under [pypi]"]
    if error.reason != "build-failed" or _FAILED_PATCHES in error.message:
        return []
    hints = [
        "if a tool from PyPI is missing or too new, list it in the pin's key build-dependencies, "
        'as in ["setuptools<77"]',
        "if a library is missing, list its recipe in the pin's key requires",
    ]
    package, platform = step.name.removeprefix(ONE_PIN), step.derivation.platform
    if builds := catalogue_builds(catalogue, platform, package, or_elsewhere=True):
        recipe = f"a recipe can build {package} ({builds})"
        hints.insert(0, f"{recipe}: add that to `packages` in place of the pin")
    return hints
