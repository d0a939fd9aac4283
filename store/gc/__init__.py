"""Garbage collection: keep roots, and remove what no root or running command needs."""
