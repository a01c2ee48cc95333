"""Tasks on a Dask cluster: one on this machine, one on a grid, or one that is already running."""
