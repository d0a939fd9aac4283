"""Choose the conda, Debian or PyPI packages that recipes import, and write their lock files."""
