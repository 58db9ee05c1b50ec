"""`ols`, and the fitted model that it returns. The methods here document and delegate."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulareg import storage
from formulareg.design.build import Roles
from formulareg.errors import FormularegError, listing
from formulareg.fitting import absorb, by_row, estimate
from formulareg.fitting.fit import Fit
from formulareg.inference import leave_out, statistics
from formulareg.inference.diagnostics import collinearity, influence
from formulareg.inference.diagnostics.residual_tests import diagnostics
from formulareg.inference.effects import means
from formulareg.inference.effects.slopes import slopes
from formulareg.inference.hypotheses import linear, wald
from formulareg.inference.hypotheses.anova import anova
from formulareg.inference.prediction import intervals
from formulareg.linalg.arrays import Floats
from formulareg.render import Displayable, Summary
from formulareg.reports.regression import TestResult, summarise

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Names = str | list[str] | tuple[str, ...]


def ols(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    cov_type: str = "nonrobust",
    groups: Any = None,
    maxlags: int | None = None,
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
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}
        The covariance that every test and interval of the model uses.
    groups : str, Series, array or a list of two, optional
        The clusters, for ``cov_type="cluster"``.
    maxlags : int, optional
        The last lag, for ``cov_type="HAC"``. By default ``floor(4 * (n / 100)**(2 / 9))``.
    absorb : str, Series, array or a list of them, optional
        Factors to adjust for without a coefficient for each level.
    missing : {"drop", "raise"}
        Whether incomplete rows are left out and counted, or refused.
    progress : bool, optional
        For Dask data, whether to show progress bars. By default, slow passes do.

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
    roles = Roles(weights, groups, absorb)
    return LinearModel(
        estimate.estimate(
            formula,
            data,
            roles,
            cov_type=cov_type,
            maxlags=maxlags,
            missing=missing,
            progress=progress,
        )
    )


class LinearModel(Displayable):
    """A fitted linear model, as `ols` returns. It shows its summary, never changes, and pickles.

    Examples
    --------
    >>> import formulareg as fr
    >>> model = fr.ols("y ~ x", fr.datasets.load("three_points"))
    >>> model.params.tolist(), model.nobs, round(model.rsquared, 6)
    ([1.5, 0.5], 3, 0.25)
    """

    __module__ = "formulareg.model"  # the name that stored files hold

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    def __getstate__(self) -> dict[str, Any]:
        return storage.to_state(self._fit)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._fit = storage.from_state(state)

    def __deepcopy__(self, memo: dict[int, Any]) -> "LinearModel":
        return LinearModel(self._fit)  # nothing in the record can change

    def fit(
        self, *, cov_type: str | None = None, cov_kwds: Mapping[str, Any] | None = None
    ) -> "LinearModel":
        """Return the same fit with another covariance; with no arguments, the model itself.

        Parameters
        ----------
        cov_type : str, optional
            As for `ols`.
        cov_kwds : dict, optional
            ``"groups"`` or ``"maxlags"``, as for `ols`.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("cents ~ year", fr.datasets.load("stamps"))
        >>> model.fit(cov_type="HAC", cov_kwds={"maxlags": 2}).cov_type
        'HAC'
        """
        options = dict(cov_kwds or {})
        if cov_type is None and not options:
            return self
        groups, maxlags = options.pop("groups", None), options.pop("maxlags", None)
        if options:
            raise TypeError(f"cov_kwds takes 'groups' and 'maxlags'; got {listing(options)}.")
        kind = self.cov_type if cov_type is None else cov_type
        return LinearModel(estimate.change_covariance(self._fit, kind, groups, maxlags))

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
                        estimate       se      t         p  lower 95%  upper 95%
        ------------------------------------------------------------------------
        Intercept        -0.1324  0.6615   -0.20  0.843       -1.517      1.252
        I(year - 1960)    0.8791  0.01831  48.01  2.68e-21     0.8408     0.9174
        ------------------------------------------------------------------------
        <BLANKLINE>
        R²           0.9918, adjusted 0.9914
        Residual SD  1.343 on 19 df
        F            2304 on 1 and 19 df, p = 2.68e-21
        AIC, BIC     73.9, 76.0
        """
        return summarise(self._fit, alpha)

    # Coefficients

    def _by_column(self, values: Floats) -> "pd.Series[float]":
        return pd.Series(values.copy(), self._fit.columns.index, copy=False)

    @property
    def params(self) -> "pd.Series[float]":
        """The coefficients; NaN for an aliased column."""
        return self._by_column(self._fit.params)

    @property
    def bse(self) -> "pd.Series[float]":
        """The coefficients' standard errors."""
        return self._by_column(self._fit.bse)

    @property
    def tvalues(self) -> "pd.Series[float]":
        """Each coefficient divided by its standard error."""
        return self._by_column(linear.t_values(self._fit.params, self._fit.bse))

    @property
    def pvalues(self) -> "pd.Series[float]":
        """The two-sided p-value for each coefficient being 0."""
        statistic = linear.t_values(self._fit.params, self._fit.bse)
        return self._by_column(linear.t_pvalues(statistic, self._fit.df_tests))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the ``lower`` and ``upper`` ends of each coefficient's 1 − `alpha` interval.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("y ~ I(x**2) + x", fr.datasets.load("quadratic")).conf_int(alpha=0.1).round(3)
                   lower  upper
        Intercept  4.418  5.109
        I(x ** 2)  2.969  2.995
        x         -3.973 -3.685
        """
        return self.tidy(alpha)[["lower", "upper"]]

    def cov_params(self) -> pd.DataFrame:
        """Return the coefficients' covariance matrix.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("y ~ x", fr.datasets.load("three_points")).cov_params().round(2)
                   Intercept     x
        Intercept       5.25 -1.75
        x              -1.75  0.75
        """
        fit = self._fit
        matrix = np.where(np.outer(fit.kept, fit.kept), fit.covariances(fit.root), np.nan)
        return pd.DataFrame(matrix, fit.columns.index, fit.columns.index)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficients with their tests and 1 − `alpha` intervals.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("y ~ x", fr.datasets.load("three_points")).tidy().round(2)
                   estimate    se  statistic  df  pvalue  lower  upper
        Intercept       1.5  2.29       0.65   1    0.63 -27.61  30.61
        x               0.5  0.87       0.58   1    0.67 -10.50  11.50
        """
        return linear.coefficients(self._fit, alpha)

    @property
    def aliased(self) -> list[str]:
        """The columns that are combinations of earlier ones, and so have no coefficient."""
        return estimate.aliased_names(self._fit)

    # The model as a whole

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
        return statistics.df_model(self._fit)

    @property
    def df_resid(self) -> int:
        """The rows used, less the coefficients and any absorbed effects."""
        return self._fit.df_resid

    @property
    def ssr(self) -> float:
        """The residual sum of squares."""
        return self._fit.solution.ssr

    @property
    def ess(self) -> float:
        """The explained sum of squares."""
        return statistics.ess(self._fit)

    @property
    def centered_tss(self) -> float:
        """The response's sum of squares about its mean."""
        return statistics.centered_tss(self._fit)

    @property
    def scale(self) -> float:
        """The estimated variance of the errors, ``ssr / df_resid``."""
        return self._fit.scale

    @property
    def sigma(self) -> float:
        """The estimated standard deviation of the errors."""
        return math.sqrt(self._fit.scale)

    @property
    def rsquared(self) -> float:
        """R²: about the mean if the columns span a constant, and otherwise about 0."""
        return statistics.rsquared(self._fit)

    @property
    def rsquared_adj(self) -> float:
        """R², adjusted for the number of parameters."""
        return statistics.rsquared_adj(self._fit)

    @property
    def rsquared_within(self) -> float:
        """With ``absorb=``, the share explained of what the absorbed effects leave; else NaN."""
        return statistics.rsquared_within(self._fit)

    @property
    def fvalue(self) -> float:
        """F for all coefficients but the constant being 0. If NaN, the summary says why."""
        return wald.overall(self._fit).statistic

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return wald.overall(self._fit).pvalue

    @property
    def llf(self) -> float:
        """The normal log-likelihood at its maximum."""
        return statistics.llf(self._fit)

    @property
    def aic(self) -> float:
        """Akaike's information criterion. R's is 2 more, since it counts the errors' variance."""
        return statistics.aic(self._fit)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. R's is log(n) more."""
        return statistics.bic(self._fit)

    @property
    def condition_number(self) -> float:
        """The design matrix's largest singular value over its smallest. It depends on units."""
        return statistics.condition_number(self._fit)

    # Rows

    @property
    def fittedvalues(self) -> "pd.Series[float]":
        """The fitted values, on the index of the rows used; lazy for Dask data."""
        return by_row.fitted(self._fit)

    @property
    def resid(self) -> "pd.Series[float]":
        """The response less the fitted values, unweighted; lazy for Dask data."""
        return by_row.residuals(self._fit)

    def design_matrix(self) -> pd.DataFrame:
        """Return the design matrix of the rows used, as patsy would build it.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("y ~ I(x**2)", fr.datasets.load("three_points")).design_matrix()
           Intercept  I(x ** 2)
        0        1.0        1.0
        1        1.0        4.0
        2        1.0       16.0
        """
        return by_row.design_matrix(self._fit)

    def fixed_effects(self) -> "dict[str, pd.Series[float]]":
        """Return the effect of each level of each absorbed factor.

        The first factor's effects hold the intercept. Each other factor has one level set to 0,
        or one in each set of levels that the rows connect.

        Examples
        --------
        >>> import formulareg as fr
        >>> data = {"firm": list("aaabbb"), "x": [1, 2, 3, 1, 2, 3], "y": [2, 3, 7, 12, 15, 15]}
        >>> fr.ols("y ~ x", data, absorb="firm").fixed_effects()["firm"].round(6).to_dict()
        {'a': 0.0, 'b': 10.0}
        """
        if self._fit.absorption is None:
            raise FormularegError("This model absorbs no factor. Fit it with absorb=.")
        return absorb.effects_by_level(self._fit.absorption)

    # Prediction

    def predict(
        self, new: Any = None, back_transform: str | None = None, *, weights: Any = None
    ) -> "pd.Series[float]":
        """Predict each row of `new`, on its index; by default, the fitted rows.

        An incomplete row gives NaN. So does, with a warning, one that the fit cannot estimate.

        Parameters
        ----------
        new : DataFrame or dict, optional
            It needs the columns on the formula's right. A Dask frame gives a lazy Series.
        back_transform : {"median", "mean"}, optional
            For a log or square-root response, return to the original scale: by the plain inverse,
            or by the mean of the inverse over the residuals (smearing).
        weights : float, str, Series or array, optional
            The new rows' weights, on which ``"mean"`` depends. By default, the column that
            weighted the fit.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("log(y) ~ x", fr.datasets.load("three_points"))
        >>> model.predict({"x": [0, 5]}, back_transform="median").round(3).tolist()
        [1.5, 3.712]
        """
        return intervals.predict(self._fit, new, back_transform, weights)

    def predict_interval(
        self,
        new: Any = None,
        kind: str = "prediction",
        alpha: float = 0.05,
        back_transform: str | None = None,
        weights: Any = None,
    ) -> pd.DataFrame:
        """Return ``fit``, ``se``, ``lower`` and ``upper`` for each row of `new`.

        Parameters
        ----------
        new, back_transform
            As for `predict`.
        kind : {"prediction", "confidence"}
            An interval for a new observation, or for the mean. ``se`` is of the same thing.
        alpha : float
            The interval's level is 1 − `alpha`.
        weights : float, str, Series or array, optional
            The new observations' weights. By default, the column that weighted the fit.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("y ~ I(x**2) + x", fr.datasets.load("quadratic"))
        >>> model.predict_interval({"x": [11]}, alpha=0.1).round(3)
               fit     se    lower    upper
        0  323.481  0.239  323.028  323.935
        """
        return intervals.predict_interval(self._fit, new, kind, alpha, back_transform, weights)

    # Tests

    def t_test(
        self, hypothesis: object, alpha: float = 0.05, alternative: str = "two-sided"
    ) -> pd.DataFrame:
        """Estimate and test linear combinations of the coefficients, each by itself.

        Parameters
        ----------
        hypothesis : str, list, array, dict or tuple
            Equations such as ``"x + 2*z = 1, a[T.q] = a[T.r]"``, where no right side means 0; a
            term's name, for each of its coefficients; weights, as a vector, a matrix or a dict
            such as ``{"x": 1, "z": 2}``; a list of any of these; or a pair (weights, values).
        alpha : float
            The intervals' level is 1 − `alpha`.
        alternative : {"two-sided", "less", "greater"}
            The intervals are one-sided if the tests are.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("y ~ I(x**2) + x", fr.datasets.load("quadratic"))
        >>> model.t_test("I(x**2) = 3").round(4)
                       estimate      se  statistic  df  pvalue   lower   upper
        I(x ** 2) = 3    2.9821  0.0067    -2.6535   7  0.0328  2.9662  2.9981
        """
        return linear.t_test(self._fit, hypothesis, alpha, alternative)

    def f_test(self, hypothesis: object) -> TestResult:
        """Test several equations together. `hypothesis` is as for `t_test`.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("y ~ I(x**2) + x", fr.datasets.load("quadratic"))
        >>> model.f_test("I(x**2) = 3, x = -4, Intercept = 5")
        F test
        ======
        Hypothesis  I(x ** 2) = 3, x = -4, Intercept = 5
        Covariance  classical
        F           3.139 on 3 and 7 df, p = 0.0962
        """
        fit = self._fit
        equations, test = linear.f_test(fit, hypothesis)
        df, covariance = (test.df, fit.df_tests), fit.covariance.description
        return TestResult(test.statistic, df, test.pvalue, (*equations,), covariance, test.problem)

    def anova(self, typ: int | str = 2) -> pd.DataFrame:
        """Return each term's sum of squares, F test and effect size.

        Under a robust covariance, ``F`` and ``pvalue`` are Wald tests of the same hypotheses.

        Parameters
        ----------
        typ : {1, 2, 3}
            Each term is tested after those before it (1), after all that do not contain it (2),
            or after all others, with every cell counting equally (3).

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("child ~ father + sex", fr.datasets.load("galton")).anova().round(2)
                   df   sum_sq  mean_sq        F  pvalue  partial_eta_sq
        father      1  1001.11  1001.11   193.13     0.0            0.18
        sex         1  6002.61  6002.61  1157.99     0.0            0.56
        Residual  895  4639.38     5.18      NaN     NaN             NaN
        """
        return anova(self._fit, typ)

    # Effects

    def emmeans(
        self,
        factor: Names,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return each level's adjusted mean, on the scale of the formula's left side.

        Other factors' levels count equally, and numbers are held at their means. A number that
        has only two values is a factor.

        Parameters
        ----------
        factor, by : str or list of str
            Columns, or factors of the formula, for whose levels the means are wanted.
        at : dict, optional
            A value, or a list of them, to use for any column instead.
        alpha : float
            The intervals' level is 1 − `alpha`.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("wage ~ sex + education", fr.datasets.load("wages")).emmeans("sex").round(2)
                estimate    se  statistic   df  pvalue  lower  upper
        sex
        female      7.87  0.30      26.57  531     0.0   7.29   8.46
        male       10.00  0.27      36.64  531     0.0   9.46  10.53
        """
        return means.emmeans(self._fit, factor, by, at, alpha)

    def pairwise(
        self,
        factor: Names,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        adjust: str = "tukey",
        *,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the differences between adjusted means, within each level of `by`.

        Parameters
        ----------
        factor, by, at, alpha
            As for `emmeans`.
        adjust : {"tukey", "holm", "bonferroni", "fdr", "none"}
            How p-values and intervals allow for the number of pairs. Holm's method and the false
            discovery rate have no intervals of their own, and get Bonferroni's.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("wage ~ ethnicity", fr.datasets.load("wages")).pairwise("ethnicity").round(2)
                          estimate    se  statistic   df  pvalue  lower  upper
        contrast
        hispanic - other     -0.78  1.17      -0.66  531    0.78  -3.52   1.97
        hispanic - white     -1.99  1.01      -1.97  531    0.12  -4.38   0.39
        other - white        -1.22  0.67      -1.82  531    0.16  -2.80   0.36
        """
        return means.pairwise(self._fit, factor, by, at, adjust, alpha)

    def slopes(
        self,
        variable: str,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Return the slope of the formula's left side along a column, averaged over the rows.

        Parameters
        ----------
        variable : str
            A numeric column, which may stand in any number of transforms and interactions.
        by : str or list of str, optional
            Average within each group of rows.
        at : dict, optional
            Set these columns to each of these values first, in every row.
        alpha : float
            The intervals' level is 1 − `alpha`.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("y ~ I(x**2) + x", fr.datasets.load("quadratic"))
        >>> model.slopes("x", at={"x": [1, 10]}).round(2)
            estimate    se  statistic  df  pvalue  lower  upper
        x
        1       2.14  0.06      33.86   7     0.0   1.99   2.28
        10     55.81  0.06     885.07   7     0.0  55.66  55.96
        """
        return slopes(self._fit, variable, by, at, alpha)

    # Diagnostics

    def influence(self) -> pd.DataFrame:
        """Return each row's leverage, scaled residuals, influence and Bonferroni outlier test.

        Examples
        --------
        >>> import formulareg as fr
        >>> rows = fr.ols("cents ~ year", fr.datasets.load("stamps")).influence()
        >>> rows.loc[rows.cooks_d.idxmax()].round(3)
        leverage              0.208
        resid_standardized    2.087
        resid_studentized     2.314
        cooks_d               0.572
        dffits                1.186
        outlier_pvalue        0.686
        Name: 0, dtype: float64
        """
        return influence.influence(self._fit)

    def dfbetas(self) -> pd.DataFrame:
        """Return how far each row moves each coefficient, in standard errors.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("cents ~ year", fr.datasets.load("stamps")).dfbetas().head(2).round(3)
           Intercept   year
        0      1.046 -1.042
        1     -0.263  0.261
        """
        return influence.dfbetas(self._fit)

    def without(self, labels: object) -> "LinearModel":
        """Fit again without some rows: one index label, several, or a boolean mask.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("y ~ x", fr.datasets.load("three_points")).without(1).params.round(3).tolist()
        [2.667, 0.333]
        """
        return LinearModel(leave_out.without(self._fit, labels))

    def vif(self) -> pd.DataFrame:
        """Return each term's generalised variance inflation factor; inf if others determine it.

        ``gvif ** (1 / df)`` is comparable across terms of different sizes.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("wage ~ education + age + occupation", fr.datasets.load("wages")).vif().round(2)
                    gvif  df
        education   1.71   1
        age         1.06   1
        occupation  1.69   5
        """
        return collinearity.vif(self._fit)

    def diagnostics(self) -> pd.DataFrame:
        """Test the residuals for unequal spread, non-normality, autocorrelation and curvature.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("cents ~ year", fr.datasets.load("stamps")).diagnostics().round(3)
                         statistic   df  pvalue
        breusch_pagan        3.206  1.0   0.073
        white                4.339  2.0   0.114
        jarque_bera          0.841  2.0   0.657
        shapiro              0.971  NaN   0.762
        durbin_watson        1.482  NaN   0.068
        breusch_godfrey      0.376  1.0   0.540
        reset                0.198  2.0   0.823
        """
        return diagnostics(self._fit)

    @property
    def press(self) -> float:
        """The weighted sum of squared errors in predicting each row from the others."""
        return influence.press(self._fit, "press")

    @property
    def loocv_rmse(self) -> float:
        """The leave-one-out error, ``sqrt(press / nobs)``. It is on the scale of `sigma`."""
        return math.sqrt(influence.press(self._fit, "loocv_rmse") / self.nobs)

    # Plots

    def plot(self, *, labels: int = 3) -> "Figure":
        """Draw four diagnostics of the residuals, naming the `labels` worst rows in each.

        Examples
        --------
        >>> import formulareg as fr
        >>> figure = fr.ols("cents ~ year", fr.datasets.load("stamps")).plot()
        >>> [panel.get_title() for panel in figure.axes]
        ['Residuals against fitted', 'Normal Q-Q', 'Scale-location', 'Residuals against leverage']
        """
        from formulareg.plots.residuals import plot_diagnostics

        return plot_diagnostics(self._fit, labels)

    def plot_fit(
        self,
        x: str | None = None,
        by: Names | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        scale: str = "original",
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the data along one column, with the fit and its confidence and prediction bands.

        Other columns are held as for `emmeans`, and the plot says where.

        Parameters
        ----------
        x : str, optional
            A number, a date or a factor. By default the formula's first number; and then, if the
            only other column is a factor of up to 8 levels, that is the default for `by`.
        by : str or list of str, optional
            A curve for each level; for a number, at its 10th, 50th and 90th percentiles.
        at : dict, optional
            Values at which to hold columns. Several make a curve each; those of `x` extend it.
        scale : {"original", "fitted"}
            Whether a logarithm or a square root of the response is undone.
        alpha : float
            The bands' level is 1 − `alpha`.
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Examples
        --------
        >>> import formulareg as fr
        >>> ax = fr.ols("log(cents) ~ log(year)", fr.datasets.load("stamps")).plot_fit()
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('year', 'cents')
        """
        from formulareg.plots.fit import plot_fit

        return plot_fit(self._fit, x, by, at, alpha, scale, ax)

    def plot_coefficients(
        self, *, terms: Names | None = None, alpha: float = 0.05, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the coefficients of `terms`, by default all but the intercept, with intervals.

        Examples
        --------
        >>> import formulareg as fr
        >>> ax = fr.ols("wage ~ sex + age", fr.datasets.load("wages")).plot_coefficients()
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['sex[T.male]', 'age']
        """
        from formulareg.plots.coefficients import plot_coefficients

        return plot_coefficients(self._fit, terms, alpha, ax)

    def plot_partial(
        self, term: str, *, alpha: float = 0.05, labels: int = 3, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the added-variable plot of a term or a coefficient, whose slope is the coefficient.

        A term of several columns is drawn as their fitted sum. The `labels` rows that pull hardest
        on the slope are named.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("wage ~ education + age", fr.datasets.load("wages"))
        >>> model.plot_partial("age").get_xlabel()
        'age, given the others'
        """
        from formulareg.plots.coefficients import plot_partial

        return plot_partial(self._fit, term, alpha, labels, ax)

    def plot_influence(self, *, labels: int = 3, ax: "Axes | None" = None) -> "Axes":
        """Draw studentized residuals against leverage, with Cook's distance as area.

        The `labels` most influential rows are named, as is the farthest along each axis.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("cents ~ year", fr.datasets.load("stamps")).plot_influence().get_xlabel()
        'Leverage'
        """
        from formulareg.plots.residuals import plot_influence

        return plot_influence(self._fit, labels, ax)
