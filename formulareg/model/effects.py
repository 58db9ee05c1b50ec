"""Every model's adjusted means, comparisons and slopes."""

from collections.abc import Mapping
from typing import Any

from formulareg.fitting.fit import Fit
from formulareg.inference.effects import means
from formulareg.inference.effects.means import AdjustedMeans
from formulareg.inference.effects.slopes import slopes
from formulareg.inference.effects.variables import OneOrMore
from formulareg.render import ResultFrame


class EffectMethods:
    """Part of `Model`."""

    _fit: Fit

    def emmeans(
        self,
        factor: OneOrMore,
        by: OneOrMore | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        weights: str = "equal",
        back_transform: str | None = None,
        scale: str = "response",
        offset: float | None = None,
        letters: bool = False,
        alpha: float = 0.05,
    ) -> ResultFrame:
        """Return each level's adjusted mean: averaged over other factors, at other numbers' means.

        Parameters
        ----------
        factor, by : str or list of str
            Columns, or factors of the formula, for whose levels the means are wanted.
        at : dict, optional
            Values at which to hold any column. A list is averaged over, unless its column is
            named in `factor` or `by`. An exposure is held at 1, or at the one number given here.
        weights : {"equal", "proportional"}
            Whether other factors' levels count equally, or as often as they occur in the data.
        back_transform : {"median", "mean"}, optional
            For a log or square-root response, return to the original scale, as `predict` does.
        scale : {"response", "link"}
            For a model with a link, whether to return from that scale after averaging on it.
        offset : float, optional
            The value of a model's offset, by default its mean. It replaces any exposure too.
        letters : bool
            Add a column ``group``, in which means share a letter unless Tukey's test parts them.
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
        asked = AdjustedMeans.of(self._fit, factor, by, at, weights, scale, back_transform)
        return means.emmeans(asked, letters, offset, alpha)

    def pairwise(
        self,
        factor: OneOrMore,
        by: OneOrMore | None = None,
        at: Mapping[str, Any] | None = None,
        adjust: str | None = None,
        *,
        ref: object = None,
        reverse: bool = False,
        weights: str = "equal",
        back_transform: str | None = None,
        scale: str = "response",
        alpha: float = 0.05,
    ) -> ResultFrame:
        """Return the differences between adjusted means, within each level of `by`.

        They are ratios for a log or logit link, and for a log response with `back_transform`.

        Parameters
        ----------
        factor, by, at, weights, back_transform, scale, alpha
            As for `emmeans`.
        adjust : {"tukey", "dunnett", "holm", "bonferroni", "fdr", "none"}, optional
            How p-values and intervals allow for the number of pairs: by default Tukey's method,
            or with `ref` Dunnett's. Holm's method and the false discovery rate (also ``"BH"``)
            have no intervals of their own, and get Bonferroni's.
        ref : optional
            A control level, which is taken from each of the others. No other pair is compared.
        reverse : bool
            Subtract the other way round.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("wage ~ ethnicity", fr.datasets.load("wages")).pairwise("ethnicity", ref="white")
        Differences between levels of ethnicity
        =======================================
        Formula  wage ~ ethnicity
        <BLANKLINE>
        contrast          estimate    se      t    df     p     lower 95%  upper 95%
        ----------------------------------------------------------------------------
        hispanic - white   -1.995   1.015   -1.97  531  0.0969   -4.269     0.2800
        other - white      -1.220   0.6711  -1.82  531  0.134    -2.724     0.2850
        ----------------------------------------------------------------------------
        <BLANKLINE>
        Note: P-values and intervals are adjusted for 2 comparisons by Dunnett's method.
        Note: Intervals are at the 95% level.
        """
        asked = AdjustedMeans.of(self._fit, factor, by, at, weights, scale, back_transform)
        return means.pairwise(asked, ref, reverse, adjust, alpha)

    def contrast(
        self,
        factor: OneOrMore,
        contrasts: str | Mapping[str, Any],
        *,
        by: OneOrMore | None = None,
        at: Mapping[str, Any] | None = None,
        adjust: str = "none",
        weights: str = "equal",
        back_transform: str | None = None,
        scale: str = "response",
        alpha: float = 0.05,
    ) -> ResultFrame:
        """Return weighted sums of adjusted means, within each level of `by`.

        Parameters
        ----------
        factor, by, at, weights, back_transform, scale, alpha
            As for `emmeans`.
        contrasts : {"poly", "consecutive"} or dict
            Polynomial trends over equally spaced levels; each level less the one before; or
            weights by name and level, as in ``{"a against b": {"a": 1, "b": -1}}``.
        adjust : {"none", "holm", "bonferroni", "fdr"}
            As for `pairwise`.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("wage ~ ethnicity + education", fr.datasets.load("wages"))
        >>> model.contrast("ethnicity", {"gap": {"white": 1, "hispanic": -0.5, "other": -0.5}})
        Contrasts among levels of ethnicity
        ===================================
        Formula  wage ~ ethnicity + education
        <BLANKLINE>
        contrast  estimate    se     t    df     p    lower 95%  upper 95%
        ------------------------------------------------------------------
        gap        0.8063   0.5935  1.36  530  0.175   -0.3597     1.972
        ------------------------------------------------------------------
        <BLANKLINE>
        Note: Held at education = 13.0187 (its mean).
        Note: Intervals are at the 95% level.
        """
        asked = AdjustedMeans.of(self._fit, factor, by, at, weights, scale, back_transform)
        return means.contrast(asked, contrasts, adjust, alpha)

    def slopes(
        self,
        variable: OneOrMore | None = None,
        by: OneOrMore | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        pairwise: bool = False,
        adjust: str | None = None,
        scale: str = "response",
        alpha: float = 0.05,
    ) -> ResultFrame:
        """Return each column's effect on the fitted mean, averaged over the fitted rows.

        That is a number's slope, through any transforms and interactions. For a factor, a boolean
        or a 0/1 column, it is each level's difference from the baseline.

        Parameters
        ----------
        variable : str or list of str, optional
            By default, every column on the right of the formula.
        by : str or list of str, optional
            Average within each group of rows. The columns need not be in the formula.
        at : dict, optional
            Set these columns to each of these values first, in every row. An exposure or an offset
            takes one value: an exposure of 1 gives differences in rates.
        pairwise : bool
            Return the differences between the effects of those groups and values.
        adjust : str, optional
            As for `pairwise`. By default those differences get Tukey's method, and effects none.
        scale : {"response", "link"}
            For a model with a link, the effect on the mean or on the linear predictor.
        alpha : float
            The intervals' level is 1 − `alpha`.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("wage ~ sex * age + I(age**2)", fr.datasets.load("wages")).slopes()
        Average effects
        ===============
        Formula  wage ~ sex * age + I(age**2)
        <BLANKLINE>
                            estimate    se      t    df      p      lower 95%  upper 95%
        --------------------------------------------------------------------------------
        sex: male - female   2.257    0.4206   5.37  529  1.20e-07   1.431      3.084
        age                  0.1282   0.02013  6.37  529  4.15e-10   0.08866    0.1678
        --------------------------------------------------------------------------------
        <BLANKLINE>
        Note: Averaged equally over the 534 fitted rows.
        Note: A difference between levels sets every row to the one and then the other.
        Note: Intervals are at the 95% level.
        """
        return slopes(self._fit, variable, by, at, pairwise, adjust, scale, alpha)
