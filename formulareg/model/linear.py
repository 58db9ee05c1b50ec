"""`ols`, and the linear model that it returns."""

import math
from typing import Any

from formulareg.design.build import Roles
from formulareg.fitting import pipeline
from formulareg.fitting.covariance import CovarianceOptions
from formulareg.fitting.least_squares import LeastSquaresFit, fit_least_squares
from formulareg.inference.diagnostics import influence
from formulareg.inference.hypotheses import wald
from formulareg.model.base import Model
from formulareg.render import ResultFrame, Summary
from formulareg.reports.diagnostics import diagnostics
from formulareg.reports.known_errors import ChiSquareResult, goodness_of_fit
from formulareg.reports.linear import summarise_least_squares


def ols(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    sigma: Any = None,
    counts: Any = None,
    cov_type: str = "nonrobust",
    groups: Any = None,
    maxlags: int | None = None,
    time: Any = None,
    panel: Any = None,
    absorb: Any = None,
    missing: str = "drop",
    progress: bool | None = None,
) -> "LinearModel":
    """Fit a linear model by least squares.

    Parameters
    ----------
    formula : str
        Such as ``"log(y) ~ x + I(x**2) + group"``. It is Python code, and is run as such: never
        take it from someone whom you do not trust. Your variables and functions are visible in it.
    data : DataFrame
        A pandas, Polars or Dask frame, an Arrow table or a dict of columns. It is never changed.
    weights : str, Series or array, optional
        Proportional to each row's precision. A Series is matched by index. Rows of weight 0 are
        left out.
    sigma : float, str, Series or array, optional
        The response's known standard deviations. Standard errors then rest on them, and not on the
        residuals; tests are normal; and `goodness_of_fit` gives χ².
    counts : str, Series or array, optional
        How many identical rows each row stands for. Every result equals that of the expanded data,
        and results by row, such as `resid`, have one entry for each row as it was given.
    cov_type : str
        The covariance that every test and interval of the model uses: ``"nonrobust"``; ``"HC0"``
        to ``"HC3"``; ``"cluster"``, which chooses among ``"CR1"``, ``"CR2"`` and ``"CR3"``;
        ``"HAC"`` (Newey-West); or ``"DK"`` (Driscoll-Kraay).
    groups : str, Series, array or a list of two, optional
        The clusters, for clustered errors.
    maxlags : int, optional
        The last lag, for ``"HAC"`` and ``"DK"``. By default 1.3 √T for T periods, with fewer
        degrees of freedom.
    time, panel : str, Series or array, optional
        Each row's time, for ``"HAC"`` and ``"DK"``, and its unit in a panel. The time is by default
        a date or period index, or else the order of the rows.
    absorb : str, Series, array or a list of them, optional
        Factors to adjust for without a coefficient for each level.
    missing : {"drop", "raise"}
        Whether incomplete rows are left out and counted, or refused.
    progress : bool, optional
        Whether to show progress. By default, a slow fit does in a terminal or a notebook.

    Returns
    -------
    LinearModel

    Examples
    --------
    >>> import formulareg as fr
    >>> model = fr.ols("y ~ I(x**2) + x", fr.datasets.load("quadratic"))
    >>> model.params.round(4)
    Intercept    4.7637
    I(x ** 2)    2.9821
    x           -3.8288
    dtype: float64
    """
    roles = Roles(weights, absorb=absorb, extras={"counts": counts, "sigma": sigma})
    covariance = CovarianceOptions(cov_type, groups, maxlags, time, panel)
    fit = pipeline.estimate(
        fit_least_squares, formula, data, roles, covariance, missing=missing, progress=progress
    )
    return LinearModel(fit)


class LinearModel(Model):
    """A fitted linear model, as `ols` returns: a `Model` with sums of squares.

    Examples
    --------
    >>> import formulareg as fr
    >>> model = fr.ols("y ~ x", fr.datasets.load("three_points"))
    >>> model.params.tolist(), model.nobs, round(model.rsquared, 6)
    ([1.5, 0.5], 3, 0.25)
    """

    __module__ = "formulareg.model"  # the name that stored files hold
    _fit: LeastSquaresFit

    def _summary(self, alpha: float) -> Summary:
        return summarise_least_squares(self._fit, alpha)

    @property
    def ssr(self) -> float:
        """The residual sum of squares."""
        return self._fit.ssr

    @property
    def ess(self) -> float:
        """The explained sum of squares."""
        return self._fit.ess

    @property
    def centered_tss(self) -> float:
        """The response's sum of squares about its mean."""
        return self._fit.centered_tss

    @property
    def sigma(self) -> float:
        """The estimated standard deviation of the errors; 1 if ``sigma=`` gave them."""
        return math.sqrt(self._fit.dispersion)

    @property
    def rsquared(self) -> float:
        """R²: about the mean if the columns span a constant, and otherwise about 0."""
        return self._fit.rsquared

    @property
    def rsquared_adj(self) -> float:
        """R², adjusted for the number of parameters."""
        return self._fit.rsquared_adj

    @property
    def rsquared_within(self) -> float:
        """With ``absorb=``, the share explained of what the absorbed effects leave; else NaN."""
        return self._fit.rsquared_within

    @property
    def fvalue(self) -> float:
        """F for all coefficients but the constant being 0. If NaN, the summary says why."""
        return wald.overall(self._fit).statistic

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return wald.overall(self._fit).pvalue

    @property
    def condition_number(self) -> float:
        """The design matrix's largest singular value over its smallest. It depends on units."""
        return self._fit.condition_number

    def goodness_of_fit(self) -> ChiSquareResult:
        """Test the residuals against the known errors in ``sigma=``, by χ² on n − p df.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("y ~ x", fr.datasets.load("three_points"), sigma=2)
        >>> round(model.goodness_of_fit().statistic, 3)
        0.875
        """
        return goodness_of_fit(self._fit)

    def diagnostics(self, *, lags: int = 1) -> ResultFrame:
        """Test the residuals for unequal spread, non-normality, autocorrelation and curvature.

        The rows are taken in the order of the model's ``time=``, or else as given.
        Breusch-Godfrey's test looks back `lags` rows.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("cents ~ year", fr.datasets.load("stamps")).diagnostics()
        Tests of the residuals
        ======================
        Formula  cents ~ year
        <BLANKLINE>
                         statistic  df    p     checks for        at 5%
        ----------------------------------------------------------------
        breusch_pagan     3.206     1   0.0734  equal spread      passes
        white             4.339     2   0.114   equal spread      passes
        jarque_bera       0.8409    2   0.657   normal errors     passes
        shapiro           0.9713        0.762   normal errors     passes
        durbin_watson     1.482         0.0683  independent rows  passes
        breusch_godfrey   0.3762    1   0.540   independent rows  passes
        reset             0.1976    2   0.823   no missed curve   passes
        ----------------------------------------------------------------
        <BLANKLINE>
        Note: No test finds a fault. With few rows they miss much, so look at plot()
              too.
        """
        return diagnostics(self._fit, lags)

    @property
    def press(self) -> float:
        """The weighted sum of squared errors in predicting each row from the others."""
        return influence.press(self._fit, "press")

    @property
    def loocv_rmse(self) -> float:
        """The leave-one-out error, ``sqrt(press / nobs)``. It is on the scale of `sigma`."""
        return math.sqrt(influence.press(self._fit, "loocv_rmse") / self.nobs)
