"""Nonlinear least squares: a curve, its rows, the search for a start, and the descent from it."""
