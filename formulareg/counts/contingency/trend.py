"""The linear-by-linear test of association between two ordered variables."""

import numpy as np
import pandas as pd

from formulareg.counts.contingency.cells import expected_counts
from formulareg.counts.contingency.crosstab import Crosstab, TableResult
from formulareg.counts.contingency.order import describe_scores, level_scores
from formulareg.counts.contingency.read_table import read_crosstab
from formulareg.counts.pvalues import chisquare, exact, simulation
from formulareg.counts.pvalues.choice import PValueOptions, from_tail
from formulareg.linalg.arrays import Floats
from formulareg.render import Summary

# A sum of many small terms is near normal even if most cells are sparse. Lyapunov's ratio,
# E|u|³ E|v|³ / √n for standardised scores, measures how small they are.
_MOST_LYAPUNOV_RATIO = 0.1


class TrendResult(TableResult):
    """The result of `trend_test`.

    Attributes
    ----------
    correlation : float
        The correlation of the row and column scores. Its sign is the direction of the trend.
    row_scores, col_scores : Series
        The scores, by label.

    Examples
    --------
    >>> import formulareg as fr
    >>> round(fr.trend_test([[9, 1], [6, 4], [2, 8]]).correlation, 3)
    0.577
    """

    def __init__(self, table: Crosstab, u: Floats, v: Floats, options: PValueOptions) -> None:
        counts, n = table.counts, int(table.counts.sum())
        rows, columns = counts.sum(axis=1) / n, counts.sum(axis=0) / n
        products = np.outer(_standardised(u, rows), _standardised(v, columns))
        self.correlation = float(np.clip((counts * products).sum() / n, -1, 1))
        statistic = (n - 1) * self.correlation**2

        expected = expected_counts(counts)
        lyapunov = rows @ np.abs(products) ** 3 @ columns / np.sqrt(n)
        sparse = lyapunov > _MOST_LYAPUNOV_RATIO and not chisquare.cochran_holds(expected)
        pvalue = from_tail(statistic, 1)
        if not options.wants_tail(sparse=sparse):
            pvalue = options.finite_sample_pvalue(
                lambda budget: exact.trend_pvalue(counts, products, budget),
                lambda: simulation.random_trends(counts, products),
            )
        notes = [chisquare.sparseness(expected)] if sparse else []
        super().__init__(table, "Linear-by-linear trend test", "M²", statistic, 1, pvalue, notes)
        self.row_scores = pd.Series(u, table.rows, copy=True)
        self.col_scores = pd.Series(v, table.columns, copy=True)

    def summary(self) -> Summary:
        """Report the test, with the order and scores of the levels.

        Examples
        --------
        >>> import formulareg as fr
        >>> heights = fr.datasets.load("heights")
        >>> fr.trend_test(heights.father, heights.child).summary().facts["Row order"]
        'short (1), average (2), tall (3)'
        """
        facts: dict[str, object] = {"n": self.n, "Correlation": self.correlation}
        for noun, scores in ("Row", self.row_scores), ("Column", self.col_scores):
            facts[f"{noun} order"] = describe_scores(scores.index, np.asarray(scores))
        null = f"{self._table.names[1]} neither rises nor falls with {self._table.names[0]}"
        return self._summary(facts, [self._observed_table()], null=null)


def trend_test(
    table: object,
    other: object = None,
    *,
    data: object = None,
    counts: object = None,
    row_scores: object = None,
    col_scores: object = None,
    method: str = "auto",
    seed: int | None = 0,
    as_given: bool = False,
) -> TrendResult:
    """Test for a linear trend between ordered rows and ordered columns: M² = (n − 1) r².

    Parameters
    ----------
    table, other, data, counts, as_given
        A table of counts or two columns, as for `chisq_independence`.
    row_scores, col_scores : list, dict or Series, optional
        The text labels from lowest to highest, which score 1, 2, 3, ...; or a number for each
        level, by label or in the table's order. By default, labels that are numbers are their own
        scores. Ranges, ordered categories and a table's own order score 1, 2, 3, .... Three or
        more levels of text in alphabetical order are refused.
    method, seed
        As for `chisq_independence`.

    Returns
    -------
    TrendResult

    Examples
    --------
    >>> import formulareg as fr
    >>> heights = fr.datasets.load("heights")
    >>> round(fr.trend_test(heights.father, heights.child).pvalue, 3)
    0.06
    """
    options = PValueOptions(method=method, seed=seed)
    full = read_crosstab(table, other, data=data, counts=counts, as_given=as_given)
    tested, (rows, columns) = full.without_empty(), full.nonempty()
    u = level_scores(full.rows, rows, row_scores, "row_scores")
    v = level_scores(full.columns, columns, col_scores, "col_scores")
    return TrendResult(tested, u, v, options)


def _standardised(scores: Floats, shares: Floats) -> Floats:
    centred = scores - shares @ scores
    return np.asarray(centred / np.sqrt(shares @ centred**2))
