"""Read and check the files that users write: recipes, platforms, projects and lock files."""
