"""Ordinary and weighted least squares. Its measures of fit are defined as in statsmodels."""

import math

import numpy as np

from formulareg.fitting.absorb import solve_absorbed
from formulareg.fitting.fit import Fit
from formulareg.fitting.source import FitData, solve_rows


def fit_least_squares(data: FitData) -> "LeastSquaresFit":
    """Fit rows by least squares, with the classical covariance and no warnings."""
    design, source, row_counts, weights_name, sums = data
    if data.absorbs:
        solution, absorption = solve_absorbed(source.whole("absorb="))
    else:
        solution = solve_rows(source, design.columns.layout, row_counts.used, sums)
        absorption = None
    return LeastSquaresFit(
        design, source, solution, row_counts, weights_name, absorption=absorption
    )


def normal_log_likelihood(fit: Fit) -> float:
    """Return the normal log-likelihood, at the likeliest variance unless that is known."""
    ssr, count = fit.solution.ssr, fit.nobs
    if fit.has_sigma:
        return (fit.row_counts.log_weights - count * math.log(2 * math.pi) - ssr) / 2
    if not ssr:
        return math.inf
    return (fit.row_counts.log_weights - count * (math.log(2 * math.pi * ssr / count) + 1)) / 2


class LeastSquaresFit(Fit):
    """A linear model, fitted by least squares."""

    @property
    def title(self) -> str:
        """The estimator's name."""
        return "Weighted least squares" if self.weights_name else "Ordinary least squares"

    @property
    def log_likelihood(self) -> float:
        """The greatest normal log-likelihood."""
        return normal_log_likelihood(self)

    def statistics(self) -> dict[str, float]:
        """Return R² of each kind that applies."""
        within = {"rsquared_within": self.rsquared_within} if self.absorption else {}
        return {"rsquared": self.rsquared, "rsquared_adj": self.rsquared_adj, **within}

    def refit(self, data: FitData) -> "LeastSquaresFit":
        """Fit other rows by least squares."""
        return fit_least_squares(data)

    @property
    def ssr(self) -> float:
        """The residual sum of squares."""
        return self.solution.ssr

    @property
    def centered_tss(self) -> float:
        """The response's sum of squares about its mean."""
        return (self.absorption or self.solution).centered_tss

    @property
    def ess(self) -> float:
        """The explained sum of squares: about the mean if there is a constant, else about 0."""
        return max(self.centered_tss - self.ssr, 0.0) if self.absorption else self.working.explained

    def _share(self, explained: float) -> float:
        total = explained + self.ssr
        return explained / total if total > self.solution.rounding_squares else math.nan

    @property
    def rsquared(self) -> float:
        """R²; NaN if the response does not vary."""
        return self._share(self.ess)

    @property
    def rsquared_within(self) -> float:
        """The R² of what the absorbed effects leave; NaN if there are none."""
        return self._share(self.working.explained) if self.absorption else math.nan

    @property
    def rsquared_adj(self) -> float:
        """R² adjusted for the number of parameters."""
        if self.df_resid <= 0:
            return math.nan
        return 1 - (1 - self.rsquared) * (self.nobs - self.has_constant) / self.df_resid

    @property
    def condition_number(self) -> float:
        """The ratio of the largest to the smallest singular value of the design as written."""
        if not self.columns.names:
            return 0.0
        if not self.estimates.kept.all():
            return math.inf
        layout, coordinates = self.columns.layout, self.solution.coordinates
        shifts = self.solution.shift[layout.subterm_of]
        factor = coordinates + shifts * coordinates[:, layout.lower_order_of]
        largest = np.linalg.norm(factor[:, self.columns.working], 2)
        # The smallest singular value is found accurately as the largest of the inverse.
        return float(largest * np.linalg.norm(self.estimates.root, 2))
