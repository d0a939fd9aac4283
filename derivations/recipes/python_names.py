"""Spell the names and versions of packages as Python's metadata does."""

import re


def project_name(name: str) -> str:
    """Return a Python project's name in its normal form (PEP 503)."""
    return re.sub(r"[-_.]+", "-", name).lower()


def upstream_version(version: str) -> str:
    """Return a distribution's version without its epoch, revision and repacking suffix."""
    return re.sub(r"^[0-9]+:|[-+~].*", "", version)
