"""Areas: published trees in a directory or a CVMFS repository, and retiring what they hold."""
