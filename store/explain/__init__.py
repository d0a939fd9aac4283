"""Describe closures, compare them, and say why a package is about to be built."""
