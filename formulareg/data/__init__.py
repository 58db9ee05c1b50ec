"""The one reader of columns, from pandas, Polars, Arrow, NumPy or Dask."""
