"""Goodness of fit: counts or a sample against expected shares or a distribution.

Start at `from_counts` or `from_sample`. They make the bins, and pass them to `against_shares` or
`against_distribution`, which return the `result`.
"""

from formulareg.counts.goodness_of_fit.from_counts import chisq_gof
from formulareg.counts.goodness_of_fit.from_sample import chisq_gof_sample
from formulareg.counts.goodness_of_fit.result import GoodnessOfFitResult

__all__ = ["GoodnessOfFitResult", "chisq_gof", "chisq_gof_sample"]
