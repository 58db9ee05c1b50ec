"""The linear-by-linear test of association between two ordered variables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from formulareg.counts.contingency.crosstab import Crosstab, TableResult, read_crosstab
from formulareg.counts.labels import is_positions, range_order, read_ranges
from formulareg.counts.pvalues.choice import from_tail
from formulareg.counts.result import warn_and_note
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Floats, Ints, Mask
from formulareg.render import Summary, format_label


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

    def __init__(self, table: Crosstab, u: Floats, v: Floats, notes: list[str]) -> None:
        n = int(table.counts.sum())
        shares = table.counts / n
        r = _standardised(u, shares.sum(axis=1)) @ shares @ _standardised(v, shares.sum(axis=0))
        self.correlation = float(np.clip(r, -1, 1))
        statistic = (n - 1) * self.correlation**2
        pvalue = from_tail(statistic, 1)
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
            pairs = [f"{format_label(label)} ({score:g})" for label, score in scores.items()]
            facts[f"{noun} order"] = listing(pairs, most=12, quote=False)
        return self._summary(facts, [self._observed_table()])


def trend_test(
    table: object, other: object = None, *, row_scores: object = None, col_scores: object = None
) -> TrendResult:
    """Test for a linear trend between ordered rows and ordered columns: M² = (n − 1) r².

    Parameters
    ----------
    table, other
        A table of counts or two columns, as for `chisq_independence`.
    row_scores, col_scores : list, dict or Series, optional
        A number for each level, in the table's order or by label. By default 1, 2, 3, ... in the
        table's order, which the summary prints.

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
    full = read_crosstab(table, other)
    if other is not None:  # a table keeps the order that its author gave it
        full = _in_natural_order(full)
    # Scores are given out before empty levels are dropped, to keep their spacing.
    tested, (rows, columns) = full.without_empty(), full.nonempty()
    u = _scores(row_scores, full.rows, rows, "row_scores")
    v = _scores(col_scores, full.columns, columns, "col_scores")
    notes: list[str] = []
    if row_scores is None:
        _check_order(tested.rows, "rows", notes)
    if col_scores is None:
        _check_order(tested.columns, "columns", notes)
    return TrendResult(tested, u, v, notes)


def _scores(given: object, labels: pd.Index, nonempty: Mask, option: str) -> Floats:
    if given is None:
        return np.arange(1, len(nonempty) + 1, dtype=float)[nonempty]
    if isinstance(given, pd.Series) and is_positions(given.index) and len(given) == len(labels):
        given = given if set(labels) == set(given.index) else given.to_numpy()
    if isinstance(given, Mapping | pd.Series):
        by_label = dict(given.items())
        if absent := [label for label in labels[nonempty] if label not in by_label]:
            raise DataError(
                f"{option} has no score for {listing(absent)}. Give one for each label, or a list "
                "in the table's order."
            )
        given = [by_label[label] for label in labels[nonempty]]
    try:
        scores = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        scores = np.array([])
    if scores.shape == nonempty.shape:
        scores = scores[nonempty]
    if scores.shape != (nonempty.sum(),) or not np.isfinite(scores).all() or np.ptp(scores) == 0:
        raise DataError(
            f"{option} must be {len(labels)} numbers, not all equal: one for each of "
            f"{listing(labels)}."
        )
    return scores


def _standardised(scores: Floats, shares: Floats) -> Floats:
    centred = scores - shares @ scores
    return np.asarray(centred / np.sqrt(shares @ centred**2))


def _in_natural_order(table: Crosstab) -> Crosstab:
    """Sort levels such as ``"<10"`` and ``"10-19"`` by their numbers rather than as text."""

    def order(labels: pd.Index) -> Ints:
        ranges = [] if _is_ordered(labels) else read_ranges(labels)
        return range_order(ranges) if ranges else np.arange(len(labels))

    return table.take(order(table.rows), order(table.columns))


def _is_ordered(labels: pd.Index) -> bool:
    return isinstance(labels.dtype, pd.CategoricalDtype) and bool(labels.dtype.ordered)


def _check_order(labels: pd.Index, noun: str, notes: list[str]) -> None:
    if len(labels) <= 2 or _is_ordered(labels):
        return
    remedy, names = "reorder them with .loc, or give their scores by label.", labels.tolist()
    if ranges := read_ranges(labels):
        if np.ptp(np.diff(range_order(ranges))):
            warn_and_note(f"The {noun} {listing(names)} are not in order of size: {remedy}", notes)
    elif all(isinstance(name, str) for name in names) and names == sorted(names):
        notes.append(
            f"The {noun} are in alphabetical order. If that is not their natural order, {remedy}"
        )
