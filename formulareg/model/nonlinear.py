"""`nls`, and the nonlinear model that it returns."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from formulareg.design.build import Roles
from formulareg.fitting.covariance import CovarianceOptions
from formulareg.fitting.nonlinear.estimate import estimate_curve
from formulareg.fitting.nonlinear.fit import NonlinearFit
from formulareg.fitting.nonlinear.settings import Settings
from formulareg.model.base import Model
from formulareg.render import Summary
from formulareg.reports.known_errors import ChiSquareResult, goodness_of_fit
from formulareg.reports.nonlinear import summarise_curve


def nls(
    formula: str,
    data: Any,
    *,
    start: Mapping[str, float | None] | None = None,
    fixed: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    weights: Any = None,
    sigma: Any = None,
    counts: Any = None,
    cov_type: str = "nonrobust",
    groups: Any = None,
    maxlags: int | None = None,
    time: Any = None,
    panel: Any = None,
    missing: str = "drop",
    seed: int = 0,
) -> "NonlinearModel":
    """Fit a curve by nonlinear least squares. It needs no starting values.

    A fit that does not converge raises a `DataError`.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ a * exp(-k * t) + c"``. The right side is plain arithmetic, in which every
        name that is not a column, a function, a module or ``pi`` is a parameter. ``a[group]`` has
        a value for each level of a column. It is Python code, as for `ols`.
    data : DataFrame
        As for `ols`, but in memory.
    start : dict, optional
        Starting values for any of the parameters. The rest are searched for.
    fixed : dict, optional
        Values for names that are not to be estimated, such as ``{"g": 9.81}``.
    bounds : dict, optional
        The least and greatest value of any parameter, such as ``{"k": (0, None)}``.
    weights, counts, cov_type, groups, maxlags, time, panel, missing
        As for `ols`.
    sigma : float, str, Series or array, optional
        The response's known standard deviations. Standard errors then rest on them, and not on the
        residuals; tests are normal; and `goodness_of_fit` gives χ².
    seed : int
        The seed of the search for starting values.

    Returns
    -------
    NonlinearModel

    Examples
    --------
    >>> import formulareg as fr
    >>> data = {"conc": [1, 2, 4, 8, 16, 32], "rate": [2.1, 3.3, 5.1, 6.5, 8.1, 8.8]}
    >>> fr.nls("rate ~ v * conc / (k + conc)", data).params.round(3)
    v    9.910
    k    3.897
    dtype: float64
    """
    roles = Roles(weights, extras={"counts": counts, "sigma": sigma})
    covariance = CovarianceOptions(cov_type, groups, maxlags, time, panel)
    settings = Settings.read(start, fixed, bounds, seed)
    return NonlinearModel(estimate_curve(formula, data, settings, roles, covariance, missing))


class NonlinearModel(Model):
    """A fitted curve, as `nls` returns. Its `params` leave out those that were fixed.

    Its standard errors, tests and bands rest on the curve's gradient at the estimates.

    Examples
    --------
    >>> import formulareg as fr
    >>> model = fr.nls("y ~ a * 2**(t / d)", {"t": [0, 1, 2, 3], "y": [1.1, 1.9, 4.1, 8.0]})
    >>> model.conf_int(method="profile").round(2)
       lower  upper
    a   0.79   1.28
    d   0.89   1.15
    """

    __module__ = "formulareg.model"  # the name that stored files hold
    _fit: NonlinearFit

    def _summary(self, alpha: float) -> Summary:
        return summarise_curve(self._fit, alpha)

    @property
    def ssr(self) -> float:
        """The residual sum of squares, weighted if the fit is."""
        return self._fit.ssr

    @property
    def sigma(self) -> float:
        """The estimated standard deviation of the errors; 1 if ``sigma=`` gave them."""
        return math.sqrt(self._fit.dispersion)

    def goodness_of_fit(self) -> ChiSquareResult:
        """Test the residuals against the known errors in ``sigma=``, by χ² on n − p df.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.nls("y ~ a + b * x", fr.datasets.load("three_points"), sigma=2)
        >>> round(model.goodness_of_fit().statistic, 3)
        0.875
        """
        return goodness_of_fit(self._fit)

    def design_matrix(self) -> pd.DataFrame:
        """Return the curve's gradient at the estimates, which takes the design matrix's place.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.nls("y ~ a * x**b", {"x": [1, 2, 3], "y": [2, 8, 18]}).design_matrix().round(2)
             a      b
        0  1.0   0.00
        1  4.0   5.55
        2  9.0  19.78
        """
        sample = self._fit.rows("design_matrix()")
        return pd.DataFrame(self._fit.gradient(sample)[1], sample.index, self._fit.columns.index)
