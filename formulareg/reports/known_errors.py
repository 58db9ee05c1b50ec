"""The χ² test of a fit whose errors have known standard deviations."""

import math
from dataclasses import dataclass

from formulareg.counts.pvalues import chisquare
from formulareg.errors import FormularegError
from formulareg.fitting.fit import Fit
from formulareg.render import Displayable, Summary, format_number
from formulareg.reports.regression import exactness_notes, format_p, spread_facts

_SURPRISING = 0.001  # a p-value this near 0 or 1 is remarked on


@dataclass(frozen=True, repr=False)
class ChiSquareResult(Displayable):
    """The test of whether the residuals are as large as ``sigma=`` says they should be.

    Attributes
    ----------
    statistic : float
        χ², the sum of the squares of the residuals, each divided by its sigma.
    df : int
        The rows, less the parameters.
    pvalue : float
        The chance of so large a χ², if the model and sigma are right.

    Examples
    --------
    >>> import formulareg as fr
    >>> model = fr.nls("y ~ a + b * x", fr.datasets.load("three_points"), sigma=2)
    >>> test = model.goodness_of_fit()
    >>> round(test.statistic, 3), test.df, round(test.pvalue, 3)
    (0.875, 1, 0.35)
    """

    statistic: float
    df: int
    pvalue: float

    def summary(self) -> Summary:
        """Return the report on this test.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.nls("y ~ a + b * x", fr.datasets.load("three_points"), sigma=2).goodness_of_fit()
        Goodness of fit
        ===============
        χ²       0.8750 on 1 df, p = 0.350
        χ² / df  0.8750
        """
        return Summary(
            "Goodness of fit", facts=_chi_square_facts(self), notes=_chi_square_notes(self)
        )


def goodness_of_fit(fit: Fit) -> ChiSquareResult:
    """Test the residuals against their known standard deviations."""
    if not fit.has_sigma:
        raise FormularegError(
            "goodness_of_fit() compares the residuals with known errors, so fit with sigma=. "
            "Without them, test the model against a larger one with anova()."
        )
    statistic, df = fit.working.ssr, fit.df_resid
    return ChiSquareResult(statistic, df, chisquare.tail(statistic, df) if df else math.nan)


def error_facts(fit: Fit) -> dict[str, object]:
    """Give the size of the errors: χ² if ``sigma=`` states it, and otherwise its estimate."""
    return _chi_square_facts(goodness_of_fit(fit)) if fit.has_sigma else spread_facts(fit)


def error_notes(fit: Fit) -> list[str]:
    """Say what a reader should know of `error_facts`."""
    return _chi_square_notes(goodness_of_fit(fit)) if fit.has_sigma else exactness_notes(fit)


def _chi_square_facts(test: ChiSquareResult) -> dict[str, object]:
    """Write the test as lines of a summary."""
    if not test.df:
        return {}
    return {
        "χ²": f"{format_number(test.statistic)} on {test.df:,} df, {format_p(test.pvalue)}",
        "χ² / df": format_number(test.statistic / test.df),
    }


def _chi_square_notes(test: ChiSquareResult) -> list[str]:
    """Say what it means if the residuals disagree with sigma."""
    if not test.df:
        return ["With as many parameters as rows, the fit is exact and cannot be tested."]
    if test.pvalue < _SURPRISING:
        return [
            "The residuals are larger than sigma allows: the model is wrong, or sigma is too "
            "small, and so are the standard errors. weights= would scale them by the residuals."
        ]
    if test.pvalue > 1 - _SURPRISING:
        return ["The residuals are smaller than sigma implies, so sigma may be too large."]
    return []
