"""Import packages from Debian's archive."""
