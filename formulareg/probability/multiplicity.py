"""P-values adjusted for the number of tests made."""

import numpy as np
from numpy.typing import ArrayLike

from formulareg.errors import check_choice
from formulareg.linalg.arrays import Floats

ADJUSTMENTS = ("holm", "bonferroni", "fdr", "none")


def adjust_pvalues(pvalues: ArrayLike, method: str) -> Floats:
    """Adjust a family of p-values. A NaN stays NaN and does not count as a test.

    `method` is ``"holm"``, ``"bonferroni"``, ``"fdr"`` (Benjamini-Hochberg) or ``"none"``.

    Examples
    --------
    >>> adjust_pvalues([0.01, np.nan, 0.04], "holm").tolist()
    [0.02, nan, 0.04]
    """
    check_choice("adjust", method, ADJUSTMENTS)
    adjusted = np.array(pvalues, dtype=float)
    tests = np.count_nonzero(~np.isnan(adjusted))
    order = np.argsort(adjusted, kind="stable")[:tests]  # NaN sorts last
    ascending, rank = adjusted[order], np.arange(1, tests + 1)
    if method == "bonferroni":
        ascending = ascending * tests
    elif method == "holm":
        ascending = np.maximum.accumulate(ascending * (tests + 1 - rank))
    elif method == "fdr":
        ascending = np.minimum.accumulate((ascending * tests / rank)[::-1])[::-1]
    adjusted[order] = np.minimum(ascending, 1.0)
    return adjusted
