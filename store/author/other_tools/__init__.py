"""Read the files in which pip, conda, uv and pixi list a project's packages."""
