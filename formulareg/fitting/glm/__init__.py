"""Generalised linear models, by iteratively reweighted least squares.

`families` has the likelihoods and `specification` reads the response. `passes` evaluates them over
blocks of rows, `irls` maximises, and `separation` finds where there is no maximum. `fit` is the
result, and `submodels` fits it again under restrictions.
"""
