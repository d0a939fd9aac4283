"""Guess, from two versions of a file, why a build gave both."""
