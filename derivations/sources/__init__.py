"""Read a recipe's local source directory, and choose which of its files the build gets."""
