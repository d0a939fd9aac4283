"""Build on a Dask cluster. `connection`, `driver` and `worker` need the `cluster` extra."""
