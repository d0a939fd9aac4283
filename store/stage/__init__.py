"""Prepare and run the sandbox of one step: its inputs, mounts and variables."""
