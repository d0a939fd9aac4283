"""Recipes become derivations, and derivations ids. Nothing here uses a network or a store."""
