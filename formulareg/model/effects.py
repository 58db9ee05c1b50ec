"""Every model's adjusted means, comparisons and slopes."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from formulareg.fitting.fit import Fit
from formulareg.inference.effects import means
from formulareg.inference.effects.reference_grid import OneOrMore
from formulareg.inference.effects.slopes import slopes


class EffectMethods:
    """Part of `Model`."""

    _fit: Fit

    def emmeans(
        self,
        factor: OneOrMore,
        by: OneOrMore | None = None,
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
        factor: OneOrMore,
        by: OneOrMore | None = None,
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
        by: OneOrMore | None = None,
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
