"""Put a new build of a library under what was built against the old one, and check that it fits."""
