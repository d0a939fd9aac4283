"""Compare two builds of one file, and guess why they differ: a time, a path, an order and so on."""
