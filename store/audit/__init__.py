"""Audits: build a store path again from its recipe, and compare the two results."""
