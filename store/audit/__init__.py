"""Audit store paths: build them again, and check that the result is the same, byte for byte."""
