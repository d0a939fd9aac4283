"""Build on a Dask cluster. Modules that import Dask need the `cluster` extra."""
