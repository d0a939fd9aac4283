"""Prepare and run the sandbox of one build: its dependencies, mounts and environment variables."""
