"""The store and all that works on it: builds, caches and exports. `store.api` is its API."""

__version__ = "0.3"
