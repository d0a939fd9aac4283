"""Solve imports and write their lock files."""
