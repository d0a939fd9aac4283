"""Helpers for files, formats and units that know nothing of store paths."""
