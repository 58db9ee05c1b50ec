"""Regression that resists outliers: MM estimation, and Huber's M-estimation.

`problem` holds the rows, and `losses` the functions ρ. `search` finds the S-estimate from which MM
estimation starts, and `descent` the nearest minimum. `solve` runs each method and adds one of the
`covariances`, and `fit` is the result.
"""
