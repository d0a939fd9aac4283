"""Choose, download and install packages from registries: conda-forge, Debian and PyPI.

Each registry has a directory here. All other code reaches it through `interface.py`.
"""
