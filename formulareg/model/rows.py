"""Every model's fitted values, predictions and measures of influence."""

from typing import Any

import pandas as pd

from formulareg.fitting import by_row
from formulareg.fitting.fit import Fit
from formulareg.inference.diagnostics import collinearity, influence
from formulareg.inference.prediction import intervals
from formulareg.inference.prediction.cross_validation import cross_validate
from formulareg.render import ResultFrame


class RowMethods:
    """Part of `Model`."""

    _fit: Fit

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

    def predict(
        self,
        new: Any = None,
        back_transform: str | None = None,
        *,
        weights: Any = None,
        scale: str = "response",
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
        scale : {"response", "link"}
            For a model with a link, the mean or the linear predictor.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("log(y) ~ x", fr.datasets.load("three_points"))
        >>> model.predict({"x": [0, 5]}, back_transform="median").round(3).tolist()
        [1.5, 3.712]
        """
        return intervals.predict(self._fit, new, back_transform, weights, scale)

    def predict_interval(
        self,
        new: Any = None,
        kind: str | None = None,
        alpha: float = 0.05,
        back_transform: str | None = None,
        weights: Any = None,
        *,
        scale: str = "response",
    ) -> pd.DataFrame:
        """Return ``fit``, ``se``, ``lower`` and ``upper`` for each row of `new`.

        Parameters
        ----------
        new, back_transform, scale
            As for `predict`.
        kind : {"prediction", "confidence"}
            An interval for a new observation, or for the mean. ``se`` is of the same thing. The
            default is the first, but the second for a model whose errors are not normal.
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
        return intervals.predict_interval(
            self._fit, new, kind, alpha, back_transform, weights, scale
        )

    def cross_validate(self, folds: int = 10, *, groups: Any = None, seed: int = 0) -> ResultFrame:
        """Return the error in predicting each fold of the rows from a fit to the other folds.

        The rows are ``rmse`` and ``mae``, weighted as `loocv_rmse` is, and for a generalised linear
        model the mean ``deviance``. Only the columns ``estimate`` and ``se`` have values.

        Parameters
        ----------
        folds : int
            The number of random folds. Transforms, such as a spline's knots, are learnt in each.
        groups : str, Series or array, optional
            Rows that must stay in one fold, such as a patient's. By default, the model's clusters.
        seed : int
            It settles the folds, so that models of the same rows can be compared.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("wage ~ education + age", fr.datasets.load("wages"))
        >>> model.cross_validate()[["estimate", "se"]].round(2)
              estimate    se
        rmse      4.61  0.31
        mae       3.35  0.14
        """
        return cross_validate(self._fit, folds, groups, seed)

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
        self._fit.refuse_if_curve("vif()")
        return collinearity.vif(self._fit)
