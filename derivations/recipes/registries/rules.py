"""The facts about a registry that need no network and no store."""

import msgspec


class Rules(msgspec.Struct, frozen=True):
    # Its files look for the files of their dependencies in their own prefix.
    links_closure_in: bool = False
