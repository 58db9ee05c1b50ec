"""The test of independence for a weighted, stratified or clustered sample (Rao and Scott, 1984)."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from formulareg.counts.contingency.cells import cell_contributions
from formulareg.counts.contingency.crosstab import TableResult
from formulareg.counts.contingency.independence_result import IndependenceResult
from formulareg.counts.contingency.survey_design import Survey
from formulareg.counts.pvalues import chisquare
from formulareg.counts.pvalues.choice import PValue
from formulareg.errors import DataError
from formulareg.linalg.arrays import Floats, Ints
from formulareg.render import Summary, format_number, format_pvalue


class SurveyResult(IndependenceResult):
    """The result of `chisq_independence` with `weights`, `groups` or `strata`.

    `observed` holds the weighted counts, scaled to add up to `n`. The adjusted residuals,
    `proportions` and `posthoc` all allow for the design.

    Attributes
    ----------
    statistic, df, df_denom : float
        Rao and Scott's F, and its two degrees of freedom, which need not be whole.
    design_effect : float
        How many times larger X² tends to be than in a simple random sample.
    pvalue_chi2 : float
        The tail area of the weighted table's X², which ignores the design.

    Examples
    --------
    >>> import formulareg as fr
    >>> wages = fr.datasets.load("wages")
    >>> result = fr.chisq_independence("sex", "union", data=wages, groups="age")
    >>> result.df_denom, round(result.design_effect, 2)
    (46.0, 0.92)
    """

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        counts = survey.table.counts
        pearson = float(cell_contributions(counts, "pearson").sum())
        statistic, df, pvalue, effects = self._test_rows(np.arange(len(counts)))
        name = "Rao-Scott test of independence"
        TableResult.__init__(self, survey.table, name, "F", statistic, df, pvalue)
        self.df_denom = df * survey.df
        textbook_df = (counts.shape[0] - 1) * (counts.shape[1] - 1)
        self.design_effect = effects / textbook_df
        self.pvalue_chi2 = chisquare.tail(pearson, textbook_df)
        self.critical_value = float(special.fdtri(df, self.df_denom, 0.95))

    def summary(self) -> Summary:
        """Report the test, the design and the weighted counts.

        Examples
        --------
        >>> import formulareg as fr
        >>> wages = fr.datasets.load("wages")
        >>> fr.chisq_independence("sex", "union", data=wages, groups="age").summary().title
        'Rao-Scott test of independence'
        """
        survey = self._survey
        facts: dict[str, object] = {
            "Null hypothesis": self._table.independence,
            "F": self.statistic,
            "df": f"{self.df:,.4g} and {self.df_denom:,.6g}",
            "Critical value": f"{format_number(self.critical_value)} (5% level)",
            "p-value": format_pvalue(self.pvalue),
            "n": self.n,
        }
        if survey.clusters != self.n:
            facts["Clusters"] = survey.clusters
        if survey.strata > 1:
            facts["Strata"] = survey.strata
        facts |= {"Design effect": self.design_effect, "Cramér's V": self.cramers_v}
        tables = self._tables()
        tables[0] = replace(tables[0], title="Weighted counts, scaled to n", decimals=2)
        if len(tables) > 2:  # cells add to X², which is not the statistic here
            tables[2] = replace(tables[2], frame=tables[2].frame.iloc[:, :-1], decimals=2)
        return Summary(self._name, facts=facts, tables=tables, notes=self.notes)

    def _test_pairs(self, pairs: Ints) -> list[tuple[float, float, PValue]]:
        return [self._test_rows(pair)[:3] for pair in pairs]

    def _test_rows(self, rows: Ints) -> tuple[float, Any, PValue, float]:
        """Return F, its df, its p-value and the sum of the design effects, for some rows."""
        counts = self._survey.table.counts[rows]
        columns = np.flatnonzero(counts.any(axis=0))
        if len(columns) < 2:
            return 0.0, 0, PValue(1.0, "F tail"), 0.0
        counts = counts[:, columns]
        covariance = self._survey.covariance
        for axis, kept in enumerate([rows, columns] * 2):
            covariance = covariance.take(kept, axis)
        total, squares = _design_effects(counts, covariance)
        if not total > 1e-12:
            raise DataError(
                "The clusters do not differ in how rows and columns are related, so the variance "
                "cannot be estimated. Check groups= and strata=."
            )
        statistic, df = (
            float(cell_contributions(counts, "pearson").sum()) / total,
            total**2 / squares,
        )
        pvalue = float(special.fdtrc(df, df * self._survey.df, statistic))
        return statistic, df, PValue(pvalue, "F tail"), total

    def _adjusted_residuals(self) -> Floats:
        # By the delta method: the change in O − E is (I − a 1ᵀ) dO (I − b 1ᵀ)ᵀ, for the rows'
        # shares a and the columns' shares b.
        counts = self._table.counts
        a, b = counts.sum(axis=1) / counts.sum(), counts.sum(axis=0) / counts.sum()
        gradient = np.kron(np.eye(len(a)) - a[:, None], np.eye(len(b)) - b[:, None])
        variance = ((gradient @ self._survey.covariance.reshape(gradient.shape)) * gradient).sum(1)
        deviation = counts - counts.sum() * np.outer(a, b)
        return np.asarray(deviation / np.sqrt(np.maximum(variance, 1e-300)).reshape(counts.shape))

    def _share_precision(self, alpha: float) -> tuple[Floats, float]:
        counts = self._table.counts
        totals = counts.sum(axis=1, keepdims=True)
        shares = counts / totals
        gradient = (np.eye(counts.shape[1]) - shares[:, :, None]) / totals[:, :, None]
        within = np.einsum("ijik->ijk", self._survey.covariance)
        variance = ((gradient @ within) * gradient).sum(axis=2)
        # A share of 0 or 1 shows no variance, so it takes the design effect of the whole table.
        sizes = np.broadcast_to(totals / self.design_effect, shares.shape).copy()
        varies = (variance > 1e-20) & (shares * (1 - shares) > 0)
        np.divide(shares * (1 - shares), variance, out=sizes, where=varies)
        return sizes, -float(special.stdtrit(self._survey.df, alpha / 2))


def _design_effects(counts: Ints, covariance: Floats) -> tuple[float, float]:
    """Return the sum of the generalised design effects, and the sum of their squares.

    They are the eigenvalues of (Cᵀ D⁻¹ C)⁻¹ Cᵀ D⁻¹ V D⁻¹ C, where C holds the interaction
    contrasts, D the counts on a diagonal, and V their covariance for a fixed total.
    """
    from scipy.linalg import helmert

    contrasts = np.kron(helmert(counts.shape[0]), helmert(counts.shape[1])).T
    cells = counts.ravel()
    inverse = np.divide(1, cells, out=np.zeros(len(cells)), where=cells > 0)
    scaled = inverse[:, None] * contrasts
    gradient = scaled - cells @ scaled / cells.sum()
    multinomial = contrasts.T @ scaled
    design = gradient.T @ covariance.reshape(len(cells), -1) @ gradient
    if cells.all():
        effects = np.linalg.solve(multinomial, design)
    else:  # empty cells can leave a contrast with nothing to estimate it
        effects = np.linalg.pinv(multinomial, 1e-13, hermitian=True) @ design
    return float(effects.trace()), float((effects * effects.T).sum())
