"""Check stores, exports and areas against their records, and repair them."""
