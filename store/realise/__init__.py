"""Turn the names of packages into store paths, by finding, pulling or building them."""
