"""Every model's tests of its coefficients and terms."""

import math

from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses import linear
from formulareg.inference.hypotheses.anova import anova
from formulareg.inference.hypotheses.bootstrap import bootstrap_test
from formulareg.inference.hypotheses.delta import delta
from formulareg.render import ResultFrame
from formulareg.reports.regression import TestResult


class HypothesisMethods:
    """Part of `Model`."""

    _fit: Fit

    def t_test(
        self, hypothesis: object, alpha: float = 0.05, alternative: str = "two-sided"
    ) -> ResultFrame:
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
        equations, test = linear.f_test(fit.estimates, hypothesis)
        denominator = fit.estimates.df if math.isnan(test.statistic) else test.df_denominator
        df, covariance = (test.df, denominator), fit.covariance.description
        return TestResult(test.statistic, df, test.pvalue, (*equations,), covariance, test.problem)

    def bootstrap_test(
        self, hypothesis: object, *, draws: int = 9999, seed: int = 0, alpha: float = 0.05
    ) -> ResultFrame:
        """Test each equation by the restricted wild cluster bootstrap. The model needs clusters.

        Parameters
        ----------
        hypothesis
            As for `t_test`.
        draws, seed : int
            How many samples to draw, and the seed of their random numbers.
        alpha : float
            The interval holds every value that the test does not reject at this level.

        Examples
        --------
        >>> import formulareg as fr
        >>> firms = fr.datasets.load("grunfeld")
        >>> model = fr.ols("invest ~ value + capital", firms, cov_type="cluster", groups="firm")
        >>> model.bootstrap_test("capital")[["estimate", "pvalue", "lower", "upper"]].round(3)
                     estimate  pvalue  lower  upper
        capital = 0     0.228   0.022   0.03  0.369
        """
        return bootstrap_test(self._fit, hypothesis, draws, seed, alpha)

    def delta(self, expression: object, *, null: float = 0.0, alpha: float = 0.05) -> ResultFrame:
        """Estimate smooth functions of the coefficients, with errors by the delta method.

        Parameters
        ----------
        expression : str, or a list or dict of str
            Arithmetic on the coefficients' names, with functions such as ``exp`` and ``log``. The
            keys of a dict label the rows.
        null : float
            The value against which each is tested, such as 1 for a ratio.
        alpha : float
            The intervals' level is 1 − `alpha`.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("wage ~ age + I(age**2)", fr.datasets.load("wages"))
        >>> model.delta({"age at the peak": "-age / (2 * I(age**2))"}, null=40)
        Functions of the coefficients
        =============================
        Formula  wage ~ age + I(age**2)
        <BLANKLINE>
                         estimate   se     t    df      p     lower 95%  upper 95%
        --------------------------------------------------------------------------
        age at the peak   45.77    1.852  3.12  531  0.00193    42.13      49.41
        --------------------------------------------------------------------------
        <BLANKLINE>
        Note: Errors are by the delta method, which takes each function as linear near
              the estimates.
        Note: Each is tested against 40.
        Note: Intervals are at the 95% level.
        """
        return delta(self._fit, expression, null, alpha)

    def anova(self, typ: int | str = 2) -> ResultFrame:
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
        self._fit.refuse_if_curve("anova()")
        return anova(self._fit, typ)
