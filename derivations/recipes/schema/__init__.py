"""Describe the keys of the files that users write, for editors and for the manual."""
