"""Roots, and removing what nothing keeps."""
