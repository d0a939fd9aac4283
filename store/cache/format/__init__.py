"""The formats of the files (objects) in a binary cache, and how they are signed."""
