"""Every model's equation, and its solution for one column."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from formulareg.fitting.fit import Fit
from formulareg.inference.effects.variables import OneOrMore
from formulareg.inference.equation.fitted import polynomial
from formulareg.inference.equation.written import Equation, equation
from formulareg.inference.prediction.inverse import inverse_predict
from formulareg.inference.prediction.readings import read_readings
from formulareg.render import ResultFrame


class EquationMethods:
    """Part of `Model`."""

    _fit: Fit

    def equation(self, *, digits: int | None = None) -> Equation:
        """Return the fitted equation, as text and LaTeX, with polynomials in plain powers.

        ``[g = b]`` is 1 where the factor has that level, and otherwise 0.

        Parameters
        ----------
        digits : int, optional
            Significant digits. By default 4, or as many more as it takes to reproduce the fit.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("log(wage) ~ education + sex", fr.datasets.load("wages")).equation()
        log(wage) = 0.9331 + 0.07685 education + 0.2321 [sex = male]
        """
        return equation(self._fit, digits)

    def polynomial(self) -> "np.polynomial.Polynomial":
        """Return a polynomial in one column, however it was written, as NumPy's ``Polynomial``.

        Its ``coef`` are of plain powers, the constant first. It gives what `predict` does, or for
        a model with a link the linear predictor.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("y ~ poly(x, 2)", fr.datasets.load("quadratic")).polynomial().coef.round(3)
        array([ 4.764, -3.829,  2.982])
        """
        return polynomial(self._fit)

    def inverse_predict(
        self,
        y: Any,
        x: str | None = None,
        *,
        by: OneOrMore | None = None,
        at: Mapping[str, Any] | None = None,
        kind: str | None = None,
        alpha: float = 0.05,
        back_transform: str | None = None,
        weights: Any = None,
    ) -> ResultFrame:
        """Find the `x` at which the fit reaches each `y`, with the interval that inverts the band.

        A `y` that is reached twice in the fitted range has two rows, and one that is never reached
        has NaN. Those, and an interval that is unbounded or has a gap, are warned of. ``se`` is by
        the delta method; ``statistic`` and ``pvalue`` are NaN.

        Parameters
        ----------
        y : float or list of float
            Readings on the scale of `predict`: for a binomial model, probabilities.
        x : str, optional
            The column to find. By default the only number that is not in `at` or `by`.
        by, at : optional
            Factors for whose levels to solve apart, and values at which to hold columns. Any others
            are held as for `emmeans`.
        kind : {"prediction", "confidence"}
            Whether `y` is a new observation, or a mean that has no error. The default is as for
            `predict_interval`.
        alpha : float
            The interval's level is 1 − `alpha`.
        back_transform : {"median"}, optional
            For a log or square-root response, take `y` on the original scale.
        weights : float, Series or array, optional
            The readings' weights: 3 for a mean of three in an unweighted fit, or 1 / σ².

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("y ~ poly(x, 2)", fr.datasets.load("quadratic"))
        >>> model.inverse_predict(100)[["estimate", "lower", "upper"]].round(3)
               estimate  lower  upper
        y
        100.0     6.329  6.318  6.341
        """
        readings = read_readings(self._fit, y, kind, back_transform, weights)
        return inverse_predict(self._fit, readings, x, by, at, alpha)
