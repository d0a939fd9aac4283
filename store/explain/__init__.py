"""What is in a closure, how two differ, and why something is about to be built."""
