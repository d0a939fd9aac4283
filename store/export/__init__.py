"""Export packages and a merged prefix over them, so that they work anywhere with no store."""
