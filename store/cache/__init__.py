"""Signed caches, through which stores share paths and sources. docs/caches.md has the format."""
