"""`rlm`, and the robust linear model that it returns."""

from functools import partial
from typing import Any

import pandas as pd

from formulareg.data.partitions import is_dask
from formulareg.design.build import Roles
from formulareg.errors import FormularegError, check_choice, check_whole
from formulareg.fitting import pipeline
from formulareg.fitting.covariance import CovarianceOptions, refuse_for_rlm
from formulareg.fitting.dask_rows import needs_all_rows
from formulareg.fitting.rlm.fit import METHODS, RobustFit, fit_robust
from formulareg.model.base import Model
from formulareg.render import Summary
from formulareg.reports.robust import summarise_robust


def rlm(
    formula: str,
    data: Any,
    *,
    method: str = "mm",
    weights: Any = None,
    counts: Any = None,
    cov_type: str = "nonrobust",
    groups: Any = None,
    absorb: Any = None,
    missing: str = "drop",
    seed: int = 0,
) -> "RobustLinearModel":
    """Fit a linear model that outliers cannot drag.

    A fit that does not converge raises a `DataError`.

    Parameters
    ----------
    formula, weights, counts, missing
        As for `ols`.
    data : DataFrame
        As for `ols`, but in memory.
    method : {"mm", "huber"}
        MM estimation resists nearly half of the rows being bad, wherever they lie. Huber's
        M-estimation is quicker, but resists only outliers in the response.
    cov_type, groups, absorb
        Not available, and refused: each method has its own covariance.
    seed : int
        The seed of the random search with which MM estimation starts.

    Returns
    -------
    RobustLinearModel

    Examples
    --------
    >>> import formulareg as fr
    >>> data = {"x": [1, 2, 3, 4, 5, 6, 7], "y": [2.1, 3.9, 6.2, 8.0, 9.8, 12.1, 41.0]}
    >>> fr.rlm("y ~ x", data).params.round(2)
    Intercept    0.07
    x            1.99
    dtype: float64
    """
    method = method.lower() if isinstance(method, str) else method
    check_choice("method", method, METHODS)
    check_whole("seed", seed, 0)
    refuse_for_rlm(cov_type if groups is None else "cluster")
    if absorb is not None:
        raise FormularegError(
            "absorb= is not available for rlm(), since outliers would drag the means that it "
            "subtracts. Put the factor in the formula instead, as in C(firm)."
        )
    if is_dask(data):
        raise needs_all_rows("rlm()")
    estimator = partial(fit_robust, method=method, seed=int(seed))
    roles = Roles(weights, extras={"counts": counts})
    fit = pipeline.estimate(estimator, formula, data, roles, CovarianceOptions(), missing=missing)
    return RobustLinearModel(fit)


class RobustLinearModel(Model):
    """A linear model that resists outliers, as `rlm` returns.

    Its tests are Wald tests. It has no likelihood, so `llf`, `aic` and `bic` are NaN.

    Examples
    --------
    >>> import formulareg as fr
    >>> model = fr.rlm("y ~ 1", {"y": [9.8, 10.1, 10.0, 9.9, 10.2, 101.0]})
    >>> model.robustness_weights.round(2).tolist()
    [0.95, 0.99, 1.0, 0.99, 0.95, 0.0]
    """

    __module__ = "formulareg.model"  # the name that stored files hold
    _fit: RobustFit

    def _summary(self, alpha: float) -> Summary:
        return summarise_robust(self._fit, alpha)

    @property
    def robustness_weights(self) -> "pd.Series[float]":
        """Each row's weight, from 1 on the fit down to 0 far from it, apart from ``weights=``."""
        return pd.Series(self._fit.weights, self._fit.rows("robustness_weights").index, copy=True)

    @property
    def sigma(self) -> float:
        """The robust estimate of the errors' standard deviation. `scale` is its square."""
        return self._fit.scale
