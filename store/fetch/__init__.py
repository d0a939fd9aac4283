"""Get sources and packages by their digests, and unpack them."""
