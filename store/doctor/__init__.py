"""Check this machine, and give a remedy for each problem."""
