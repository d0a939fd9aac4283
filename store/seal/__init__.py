"""Turn what a build left in $out into a tree that works at any path."""
