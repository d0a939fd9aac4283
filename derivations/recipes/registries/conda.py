"""The rules for conda packages that are needed to plan builds, without a network."""

from derivations.recipes.lockfile import Lock
from derivations.recipes.registries.rules import Rules


class CondaRules(Rules):
    import_keys = ("virtual", "channels")
    links_closure_in = True

    def name_in(self, spec: str) -> str:
        return super().name_in(spec.rpartition("::")[2])

    def depends_on_python(self, lock: Lock) -> bool:
        names = [pin.name for pin in lock.packages] + [used.name for used in lock.held]
        return "python" in names


RULES = CondaRules()
