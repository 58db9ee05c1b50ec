"""The generalised linear model that `glm`, `logit`, `probit` and `poisson` return."""

import math

import pandas as pd

from formulareg.errors import DataError, FormularegError
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.inference.hypotheses.likelihood_ratio import analysis_of_deviance
from formulareg.model.base import Model
from formulareg.render import ResultFrame, Summary
from formulareg.reports.generalized import (
    LackOfFitResult,
    goodness_of_fit,
    ratios,
    summarise_glm,
)


class GeneralizedLinearModel(Model):
    """A fitted generalised linear model, as `glm` returns: a `Model` with a deviance.

    Fitted values, residuals, predictions, adjusted means and slopes are on the response's scale.
    For a binomial model that is the probability of the event.

    Examples
    --------
    >>> import formulareg as fr
    >>> model = fr.logit("I(wage > 10) ~ education", fr.datasets.load("wages"))
    >>> model.predict({"education": [12, 16]}).round(3).tolist()
    [0.222, 0.516]
    """

    __module__ = "formulareg.model"  # the name that stored files hold
    _fit: GeneralizedFit

    def __init__(self, fit: GeneralizedFit) -> None:
        _check_covariance(fit)
        super().__init__(fit)

    def _summary(self, alpha: float) -> Summary:
        return summarise_glm(self._fit, alpha)

    @property
    def family(self) -> str:
        """The family's name."""
        return self._fit.specification.family_name

    @property
    def link(self) -> str:
        """The link's name."""
        return self._fit.link.name

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood that a perfect fit would gain, for a dispersion of 1."""
        return self._fit.measures.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with just the offsets and, if the model has one, a constant."""
        return self._fit.measures.null_deviance

    @property
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        return self._fit.measures.pearson_chi2

    @property
    def pseudo_rsquared(self) -> float:
        """``1 - deviance / null_deviance``. For a 0/1 response, that is McFadden's R²."""
        return self._fit.pseudo_rsquared

    @property
    def theta(self) -> float:
        """The negative binomial's θ, in the variance μ + μ²/θ; NaN for another family."""
        return self._fit.statistics().get("theta", math.nan)

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> ResultFrame:
        """Return the coefficients with their tests and 1 − `alpha` intervals.

        With `exponentiate`, the estimates and intervals are odds, rate or other ratios, and ``se``
        is theirs by the delta method. The tests stay the same.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.logit("I(wage > 10) ~ education + sex", fr.datasets.load("wages"))
        >>> model.tidy(exponentiate=True)[["estimate", "lower", "upper"]].round(3)
                     estimate  lower  upper
        Intercept       0.003  0.001  0.011
        sex[T.male]     2.342  1.553  3.531
        education       1.399  1.283  1.526
        """
        return ratios(self._fit, alpha) if exponentiate else super().tidy(alpha)

    def fixed_effects(self) -> "dict[str, pd.Series[float]]":
        """Return the absorbed effects on the link's scale, as `Model.fixed_effects` describes.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.poisson("y ~ 1", {"firm": list("aabb"), "y": [1, 1, 2, 4]}, absorb="firm")
        >>> model.fixed_effects()["firm"].round(3).abs().to_dict()
        {'a': 0.0, 'b': 1.099}
        """
        if self._fit.has_infinite_effects:
            raise FormularegError(
                "Separation makes some absorbed effects infinite. Fit again without the rows that "
                "are fitted exactly: model.without(model.resid == 0)."
            )
        return super().fixed_effects()

    def anova(self, typ: int | str = 2, *, test: str = "LR") -> ResultFrame:
        """Return each term's likelihood-ratio test: ``statistic``, ``df`` and ``pvalue``.

        Under a robust covariance they are Wald tests. A negative binomial's θ is held fixed.

        Parameters
        ----------
        typ : {1, 2, 3}
            As for `Model.anova`.
        test : {"LR", "F"}
            Where the dispersion is estimated, ``"F"`` allows for that in the p-values.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.logit("I(wage > 10) ~ education + occupation", fr.datasets.load("wages")).anova()
        Analysis of deviance, type II
        =============================
        Formula  I(wage > 10) ~ education + occupation
        <BLANKLINE>
                     χ²    df     p
        -------------------------------
        education   27.68  1   1.43e-07
        occupation  27.71  5   4.15e-05
        -------------------------------
        <BLANKLINE>
        Note: Each term is tested after all that do not contain it.
        Note: These are likelihood-ratio tests.
        """
        return analysis_of_deviance(self._fit, typ, test)

    def goodness_of_fit(self) -> LackOfFitResult:
        """Test whether the model fits: by the deviance, where the counts are large enough for that.

        The rows of a 0/1 response are grouped, and other small counts get a test of their spread.

        Examples
        --------
        >>> import formulareg as fr
        >>> data = {"dose": [1, 2, 3, 4], "dead": [6, 15, 26, 33]}
        >>> round(fr.logit("dead ~ dose", data, trials=40).goodness_of_fit().pvalue, 3)
        0.927
        """
        return goodness_of_fit(self._fit)


def _check_covariance(fit: GeneralizedFit) -> None:
    """Refuse the classical covariance of a model for counts, if the response is not counts."""
    is_for_counts = fit.specification.family_name in ("poisson", "negative_binomial")
    if is_for_counts and not fit.specification.holds_counts and fit.covariance.meat is None:
        raise DataError(
            f"The response {fit.design.response.name} is not whole numbers, so its variance is not "
            "that of counts. For a rate, model the counts, with exposure=. For any other response "
            'from 0 up, pass cov_type="HC1".'
        )
