"""Areas: published trees in a folder or a CVMFS repository, and retiring what they hold."""
