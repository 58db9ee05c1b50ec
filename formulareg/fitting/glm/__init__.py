"""Generalised linear models, by iteratively reweighted least squares.

`specification` holds the user's choices, `checks` refuses rows that do not suit them, and
`families` has the distributions. `likelihood` evaluates one over a block of rows, and `passes` over
all of them. `irls` maximises it by the steps of `newton`, unless `separation` proves that there is
no maximum. `fit` is the result, and `submodels` fits it again under restrictions.
"""
