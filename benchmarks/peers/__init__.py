"""`store` beside Nix, OSTree and micromamba. docs/speed.md gives the method and the results."""
