"""From names to store paths: found, pulled, or built here or on a cluster."""
