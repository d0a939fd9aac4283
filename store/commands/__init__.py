"""One module a command, which only parses and prints.

Each has a docstring (its help, ending in an example), `arguments(parser)` and
`run(context, args)`, which returns the exit code.
"""

import os

ALIASES = {"realize": "realise"}


def command_names() -> list[str]:
    files = os.listdir(os.path.dirname(__file__))
    return sorted(name[:-3] for name in files if name.endswith(".py") and name[0] != "_")
