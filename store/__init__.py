"""Everything with state. `store.api` is the way in from Python."""
