"""Reads the store paths that earlier releases wrote, and describes them in today's terms."""
