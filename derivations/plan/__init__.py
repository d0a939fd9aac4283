"""Turn the names that a user gives into a graph of steps, each with its derivation."""
