"""The DataSource and its session helpers: a thin adapter over `dataset`."""
