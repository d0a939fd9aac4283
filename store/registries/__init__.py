"""Locate, solve, unpack and finish the packages of registries.

Each registry has a directory here. All other code reaches it through `interface.py`.
"""
