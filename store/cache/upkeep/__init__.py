"""Commands that work on a whole cache: list, verify, copy and prune."""
