"""The rules for Debian packages that are needed to plan builds, without a network."""

from collections.abc import Sequence

from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Import
from derivations.recipes.registries.rules import Rules, SourcePackage


class DebianRules(Rules):
    def source_packages(
        self, request: Import, pins: Sequence[Pin], platform: Platform
    ) -> dict[str, SourcePackage]:
        """A pin names its suite if the solver chose a later one than the platform's first.

        If the recipe asks for NAME/SUITE, that package and those built with it are of SUITE.
        """
        texts = (*request.packages, *request.prefer)
        named = dict(text.split("/", 1) for text in texts if "/" in text)
        asked = {
            (_pool_name(pin), pin.version): named[pin.name] for pin in pins if pin.name in named
        }
        first = next(iter(platform.debian_suites), "")
        return {
            pin.name: SourcePackage(
                pin.suite or asked.get((_pool_name(pin), pin.version), first),
                *(pin.source or (_pool_name(pin), "")),
            )
            for pin in pins
        }


def _pool_name(pin: Pin) -> str:
    """Return the name of the pin's directory in the archive, which is its source package's."""
    return pin.file.rpartition("/")[0].rpartition("/")[2]


RULES = DebianRules()
