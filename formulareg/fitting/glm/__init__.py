"""Generalised linear models, by iteratively reweighted least squares.

`specification` holds the user's choices, `checks` refuses rows that do not suit them, and
`families` has the distributions. `likelihood` evaluates one over a block of rows, and `passes` over
all of them. `irls` maximises it by the steps of `newton`, from `starting` values, unless
`separation` proves that there is no maximum. `fit` is the result, with its `measures` and
`residuals`, and `submodels` fits it again under restrictions.
"""
