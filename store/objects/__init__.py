"""Store paths on disk: their manifests, the files that they share, and their relocation."""
