"""`Model`, which holds what every estimator's result has."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from formulareg import storage
from formulareg.errors import listing
from formulareg.fitting import pipeline
from formulareg.fitting.covariance import CLUSTERED, CovarianceOptions
from formulareg.fitting.fit import Fit
from formulareg.fitting.source import InMemory
from formulareg.inference.criteria import glance
from formulareg.inference.diagnostics import influence
from formulareg.model.coefficients import CoefficientMethods
from formulareg.model.effects import EffectMethods
from formulareg.model.equations import EquationMethods
from formulareg.model.hypotheses import HypothesisMethods
from formulareg.model.plots import PlotMethods
from formulareg.model.rows import RowMethods
from formulareg.render import Displayable, Summary

_IN_OTHER_TOOLS = {
    "params": "coef coef_ coefs coefficients beta estimates",
    "bse": "se stderr std_err std_errors",
    "pvalues": "pvalue p_values pvals",
    "resid": "residuals residual resids",
    "fittedvalues": "fitted fitted_values",
    "ssr": "rss sse",
    "centered_tss": "tss sst",
    "rsquared": "r2 r_squared score",
    "rsquared_adj": "adj_r2 adj_r_squared",
    "pseudo_rsquared": "rsquared prsquared r2",
    "plot()": "diagnostics",
    "llf": "loglik logLik",
    "conf_int()": "confint",
    "cov_params()": "vcov",
    "influence()": "get_influence",
    "predict_interval()": "get_prediction",
}


class Model(
    CoefficientMethods,
    RowMethods,
    HypothesisMethods,
    EffectMethods,
    EquationMethods,
    PlotMethods,
    Displayable,
):
    """A fitted model of any kind. It shows its summary, never changes, and pickles.

    Examples
    --------
    >>> import formulareg as fr
    >>> isinstance(fr.ols("y ~ x", fr.datasets.load("three_points")), fr.Model)
    True
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    @property
    def _fit(self) -> Fit:
        """The record. Every call begins here, and the user may have edited data since the last."""
        source = self._record.source
        if isinstance(source, InMemory) and source.sample.source:
            source.sample.source.may_have_changed = True
        return self._record

    @_fit.setter
    def _fit(self, fit: Fit) -> None:
        self._record = fit

    if not TYPE_CHECKING:  # which would then accept any attribute

        def __getattr__(self, name: str) -> Any:
            for ours, theirs in _IN_OTHER_TOOLS.items():
                if name in theirs.split() and hasattr(type(self), ours.removesuffix("()")):
                    raise AttributeError(f"A model has no {name!r}. Write model.{ours}.")
            return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        return storage.to_state(fit=self._fit)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._fit = storage.from_state(state)["fit"]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(self._fit)  # nothing in the record can change

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the report on this fit, with 1 − `alpha` intervals. It prints, and it exports.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("cents ~ I(year - 1960)", fr.datasets.load("stamps")).summary()
        Ordinary least squares
        ======================
        Formula  cents ~ I(year - 1960)
        Rows     21 used
        <BLANKLINE>
                        estimate    se       t       p      lower 95%  upper 95%
        ------------------------------------------------------------------------
        Intercept       -0.1324   0.6615   -0.20  0.843      -1.517     1.252
        I(year - 1960)   0.8791   0.01831  48.01  2.68e-21    0.8408    0.9174
        ------------------------------------------------------------------------
        <BLANKLINE>
        R²              0.9918, adjusted 0.9914
        Sum of squares  residual 34.29, total 4193
        Residual SD     1.343 on 19 df
        F               2304 on 1 and 19 df, p = 2.68e-21
        AIC, BIC        73.9, 76.0
        """
        return self._summary(alpha)

    @abstractmethod
    def _summary(self, alpha: float) -> Summary:
        """Report the fit, with its estimator's own measures."""

    def fit(
        self,
        *,
        cov_type: str | None = None,
        groups: Any = None,
        maxlags: int | None = None,
        time: Any = None,
        panel: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
    ) -> Self:
        """Return the same fit with another covariance; with no arguments, the model itself.

        Parameters
        ----------
        cov_type, groups, maxlags, time, panel : optional
            As for `ols`. With `groups` alone, the errors are clustered.
        cov_kwds : dict, optional
            The last four by name, as statsmodels takes them.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("cents ~ year", fr.datasets.load("stamps"))
        >>> model.fit(cov_type="HAC", maxlags=2).cov_type
        'HAC'
        """
        options = {"groups": groups, "maxlags": maxlags, "time": time, "panel": panel}
        if unknown := [key for key in cov_kwds or {} if key not in options]:
            raise TypeError(f"cov_kwds takes {listing(options)}; got {listing(unknown)}.")
        options |= cov_kwds or {}
        if cov_type is None and all(given is None for given in options.values()):
            return self
        if cov_type is None:
            is_newly_clustered = options["groups"] is not None and self.cov_type not in CLUSTERED
            cov_type = "cluster" if is_newly_clustered else self.cov_type
        covariance = CovarianceOptions(cov_type, **options)
        return type(self)(pipeline.change_covariance(self._fit, covariance))

    def without(self, labels: object) -> Self:
        """Fit again without some rows: one index label, several, or a boolean mask.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("y ~ x", fr.datasets.load("three_points")).without(1).params.round(3).tolist()
        [2.667, 0.333]
        """
        return type(self)(influence.without(self._fit, labels))

    def glance(self) -> "pd.Series[float]":
        """Return the statistics of the fit as a whole, under the names of their attributes.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("y ~ x", fr.datasets.load("three_points"))
        >>> model.glance()[["nobs", "rsquared", "sigma"]].round(3).to_dict()
        {'nobs': 3.0, 'rsquared': 0.25, 'sigma': 1.871}
        """
        return pd.Series(glance(self._fit), dtype=float)

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self._fit.design.formula.text

    @property
    def cov_type(self) -> str:
        """The kind of covariance that tests and intervals use."""
        return self._fit.covariance.kind

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._fit.nobs

    @property
    def n_dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._fit.row_counts.dropped

    @property
    def df_model(self) -> int:
        """The number of coefficients, apart from the constant and those aliased."""
        return self._fit.df_model

    @property
    def df_resid(self) -> int:
        """The rows used, less the coefficients and any absorbed effects."""
        return self._fit.df_resid

    @property
    def scale(self) -> float:
        """The dispersion: for least squares the errors' variance, ``ssr / df_resid``."""
        return self._fit.dispersion

    @property
    def llf(self) -> float:
        """The log-likelihood at its maximum."""
        return self._fit.log_likelihood

    @property
    def aic(self) -> float:
        """Akaike's information criterion. R's is 2 more where it counts the errors' variance."""
        return self._fit.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. R's is log(n) more where it counts that variance."""
        return self._fit.bic
