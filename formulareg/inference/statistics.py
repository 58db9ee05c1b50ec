"""Measures of how well a whole model fits, defined as in statsmodels."""

import math

import numpy as np

from formulareg.fitting.fit import Fit


def df_model(fit: Fit) -> int:
    """Return the number of coefficients beside the constant."""
    return fit.rank - fit.solution.has_constant


def centered_tss(fit: Fit) -> float:
    """Return the response's sum of squares about its mean."""
    return (fit.absorption or fit.solution).centered_tss


def explained_by_columns(fit: Fit) -> float:
    """Return the sum of squares that the columns explain, beyond a constant or absorbed effects."""
    solution = fit.solution
    if solution.has_constant and not fit.columns.intercept:
        return max(solution.centered_tss - solution.ssr, 0.0) if fit.rank > 1 else 0.0
    # Summing the effects keeps its digits when R² is tiny, where a difference would not.
    effects = fit.effects[int(fit.columns.intercept) :]
    return float(effects @ effects)


def ess(fit: Fit) -> float:
    """Return the explained sum of squares: about the mean if there is a constant, else about 0."""
    if fit.absorption:
        return max(centered_tss(fit) - fit.solution.ssr, 0.0)
    return explained_by_columns(fit)


def _share(fit: Fit, explained: float) -> float:
    total = explained + fit.solution.ssr
    return explained / total if total > fit.solution.rounding_squares else math.nan


def rsquared(fit: Fit) -> float:
    """Return R²; NaN if the response does not vary."""
    return _share(fit, ess(fit))


def rsquared_within(fit: Fit) -> float:
    """Return the R² of what the absorbed effects leave; NaN if there are none."""
    return _share(fit, explained_by_columns(fit)) if fit.absorption else math.nan


def rsquared_adj(fit: Fit) -> float:
    """Return R² adjusted for the number of parameters."""
    if fit.df_resid <= 0:
        return math.nan
    constant = fit.solution.has_constant or fit.absorption is not None
    return 1 - (1 - rsquared(fit)) * (fit.nobs - constant) / fit.df_resid


def is_exact(fit: Fit) -> bool:
    """Tell whether the residuals are only rounding, so that the likelihood means nothing."""
    return fit.is_perfect or fit.df_resid <= 0


def llf(fit: Fit) -> float:
    """Return the greatest normal log-likelihood."""
    if not fit.solution.ssr:
        return math.inf
    spread = math.log(2 * math.pi * fit.solution.ssr / fit.nobs)
    return (fit.row_counts.log_weights - fit.nobs * (spread + 1)) / 2


def aic(fit: Fit) -> float:
    """Return Akaike's criterion. The errors' variance is not counted as a parameter."""
    return 2 * fit.parameters - 2 * llf(fit)


def bic(fit: Fit) -> float:
    """Return Schwarz's criterion. The errors' variance is not counted as a parameter."""
    return math.log(fit.nobs) * fit.parameters - 2 * llf(fit)


def condition_number(fit: Fit) -> float:
    """Return the ratio of the largest to the smallest singular value of the design as written."""
    if not fit.kept.all():
        return math.inf
    layout, solution, working = fit.columns.layout, fit.solution, fit.columns.working
    shifts = solution.shift[layout.subterm_of]
    factor = (solution.coordinates + shifts * solution.coordinates[:, layout.lower_order_of])[
        :, working
    ]
    # The smallest singular value is found accurately as the largest of the inverse.
    return float(np.linalg.norm(factor, 2) * np.linalg.norm(fit.root, 2))
