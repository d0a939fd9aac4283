"""Move paths, recipes and sources between a store and a cache."""
