"""The files through which a store path's programs start."""
