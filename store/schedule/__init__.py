"""Decide which builds run at once, and share jobs, memory and disk among them."""
