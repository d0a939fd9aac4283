"""Import packages from conda-forge."""
