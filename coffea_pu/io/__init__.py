"""Opening files and reading their branches: locally, remotely, in pieces, or on dask-awkward."""
