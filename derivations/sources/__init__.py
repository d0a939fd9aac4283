"""Read a source that lies on this host, and choose which of its files count."""
