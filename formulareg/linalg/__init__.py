"""Least squares on arrays: row blocks, cross-products, the solver and demeaning."""
