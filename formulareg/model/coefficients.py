"""Every model's coefficients, with their errors and intervals."""

import numpy as np
import pandas as pd

from formulareg.errors import FormularegError, check_choice
from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses import linear
from formulareg.inference.profile import profile_limits
from formulareg.linalg.arrays import Floats
from formulareg.render import ResultFrame


class CoefficientMethods:
    """Part of `Model`."""

    _fit: Fit

    def _by_column(self, values: Floats) -> "pd.Series[float]":
        return pd.Series(values.copy(), self._fit.columns.index, copy=False)

    @property
    def params(self) -> "pd.Series[float]":
        """The coefficients; NaN for an aliased column."""
        return self._by_column(self._fit.estimates.values)

    @property
    def bse(self) -> "pd.Series[float]":
        """The coefficients' standard errors."""
        return self._by_column(self._fit.estimates.se)

    @property
    def tvalues(self) -> "pd.Series[float]":
        """Each coefficient divided by its standard error."""
        return self._by_column(linear.t_values(self._fit.estimates.values, self._fit.estimates.se))

    @property
    def pvalues(self) -> "pd.Series[float]":
        """The two-sided p-value for each coefficient being 0."""
        statistic = linear.t_values(self._fit.estimates.values, self._fit.estimates.se)
        return self._by_column(linear.t_pvalues(statistic, self._fit.estimates.coefficient_df))

    def conf_int(self, alpha: float = 0.05, *, method: str = "wald") -> pd.DataFrame:
        """Return the ``lower`` and ``upper`` ends of each coefficient's 1 − `alpha` interval.

        For `glm` and `nls`, ``method="profile"`` follows the likelihood, and so need not be
        symmetric. An end that the data do not bound is infinite.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("y ~ I(x**2) + x", fr.datasets.load("quadratic")).conf_int(alpha=0.1).round(3)
                   lower  upper
        Intercept  4.418  5.109
        I(x ** 2)  2.969  2.995
        x         -3.973 -3.685
        """
        check_choice("method", method, ("wald", "profile"))
        if method == "wald":
            return self.tidy(alpha)[["lower", "upper"]]
        limits = profile_limits(self._fit, alpha)
        return pd.DataFrame(limits, self._fit.columns.index, ["lower", "upper"])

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
        estimates, index = self._fit.estimates, self._fit.columns.index
        matrix = estimates.covariances(estimates.root)
        matrix[~estimates.kept] = matrix[:, ~estimates.kept] = np.nan
        return pd.DataFrame(matrix, index, index.view())

    def tidy(self, alpha: float = 0.05) -> ResultFrame:
        """Return the coefficients with their tests and 1 − `alpha` intervals.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("y ~ x", fr.datasets.load("three_points")).tidy().round(2)
                   estimate    se  statistic  df  pvalue  lower  upper
        Intercept       1.5  2.29       0.65   1    0.63 -27.61  30.61
        x               0.5  0.87       0.58   1    0.67 -10.50  11.50
        """
        frame = linear.coefficients(self._fit.estimates, alpha)
        return linear.described(frame, self._fit, "Coefficients", [], alpha)

    @property
    def aliased(self) -> list[str]:
        """The columns that are combinations of earlier ones, and so have no coefficient."""
        return self._fit.estimates.aliased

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
        return self._fit.absorption.effects_by_level(self._fit.rows("fixed_effects()"))
