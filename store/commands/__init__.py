"""One module a command, which parses, calls `store.api` and prints.

Each has a docstring (its help, ending in an example), `arguments(parser)` and
`run(context, args)`, which returns the exit code.
"""

ALIASES = {"realize": "realise"}
# Every command, under its heading in `store --help`.
GROUPS = {
    "build and run": ("realise", "run", "shell", "log", "fetch", "add"),
    "write recipes": ("init", "new", "bump", "develop", "lock", "accept", "schema"),
    "inspect": ("list", "path", "show", "explain", "why", "graph", "diff"),
    "share and ship": ("keygen", "push", "pull", "export", "publish", "retire"),
    "check": ("verify", "audit", "sbom", "provenance"),
    "maintain": ("gc", "root", "cache", "doctor", "completion"),
}


def command_names() -> list[str]:
    return sorted(name for names in GROUPS.values() for name in names)
