"""The rules for conda packages that are needed to plan builds, without a network."""

from derivations.recipes.registries.rules import Rules


class CondaRules(Rules):
    import_keys = ("virtual", "channels")
    links_closure_in = True

    def name_in(self, spec: str) -> str:
        return super().name_in(spec.rpartition("::")[2])


RULES = CondaRules()
