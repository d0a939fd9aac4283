"""Lay out conda, Debian and PyPI packages as one prefix."""
