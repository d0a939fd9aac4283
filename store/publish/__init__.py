"""Publish packages to an area, a shared directory or CVMFS repository, and retire them again."""
