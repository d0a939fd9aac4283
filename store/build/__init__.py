"""Turn a planned build into a store path: run it, make it relocatable, check it, and store it."""
