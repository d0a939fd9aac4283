"""Check the files of stores, exports and published areas against their digests, and repair them."""
