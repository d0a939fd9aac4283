"""`dask scheduler` or `dask worker`, in a process that may use no address but 127.0.0.1."""

import loopback  # noqa: F401
from dask.__main__ import main

main()
