"""Turn recipes into derivations (exact build descriptions) and ids, with no network or store."""
