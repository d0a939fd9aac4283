"""Write and edit a project's files: `init`, `new`, `bump` and `develop`."""
