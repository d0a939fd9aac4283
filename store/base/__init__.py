"""Files, records, units and other plumbing that knows nothing of store paths."""
