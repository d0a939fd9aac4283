"""Repeat a `store run` without planning, if nothing that the last one read has changed.

Only `record` may import more than `os` and Python's built-in modules. Importing `re` or `typing`
would take longer than all the rest.
"""
