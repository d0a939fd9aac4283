"""The commands. Each is one module, which reads its flags, calls one function and prints.

A command's module has:

- a docstring, which is its help and ends in an example;
- `arguments(parser)`, which adds its flags;
- optionally `check_flags(args)`, which refuses flags that don't go together;
- `run(context, args)`, which returns the exit code.

`store --help` and tab completion load every command. So a command imports slow modules inside
`run`, and never imports `store.api`, which loads them all.
"""

ALIASES = {"realize": "realise"}
# Every command, under its heading in `store --help`.
GROUPS = {
    "work in a project": ("init", "install", "uninstall", "activate", "outdated", "lock"),
    "build and run": ("realise", "run", "shell", "log", "fetch", "add"),
    "write recipes": ("new", "bump", "develop", "accept", "migrate", "schema"),
    "inspect": ("list", "path", "show", "explain", "why", "graph", "diff", "report"),
    "share and ship": ("keygen", "push", "pull", "export", "publish"),
    "look after releases": ("history", "rollback", "retire"),
    "check": ("verify", "audit", "scan", "sbom", "provenance"),
    "maintain": ("gc", "root", "cache", "doctor", "completion"),
}


def command_names() -> list[str]:
    return sorted(name for names in GROUPS.values() for name in names)
