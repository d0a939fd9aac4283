"""Builds on a Dask cluster. Only `drive` and `worker` need the `cluster` extra."""
