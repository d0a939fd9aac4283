"""List the releases of a published view or of a name in a cache, and go back to one."""
