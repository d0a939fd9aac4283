"""Packages merged into one prefix, for the sandbox, `store run` and exports."""
