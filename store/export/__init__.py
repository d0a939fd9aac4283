"""Store paths and views that work at any place, with no store."""
