"""Turn the package names that a user gives into a graph of planned builds, called steps."""
