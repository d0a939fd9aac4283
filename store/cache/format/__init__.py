"""What a cache's objects hold, and how they are signed."""
