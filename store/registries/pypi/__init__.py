"""Import wheels and source distributions from PyPI, or from another Python index."""
