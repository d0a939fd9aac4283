"""Store paths on disk: manifests, the pool of files they share, and placing them."""
