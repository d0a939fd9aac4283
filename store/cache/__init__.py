"""Signed binary caches, through which stores share builds and sources. See docs/caches.md."""
