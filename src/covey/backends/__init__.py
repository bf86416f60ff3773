"""Storage and execution back ends for blocks of rows: memory, disk and Dask."""
