"""The linear-by-linear test of association between two ordered variables."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from formulareg.counts.crosstab import Crosstab
from formulareg.counts.labels import range_order, read_ranges
from formulareg.counts.outcome import Outcome
from formulareg.counts.pvalues import from_tail
from formulareg.counts.tally import is_positions, report
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Trend:
    """A trend test, with the scores that it gave the rows and columns."""

    table: Crosstab
    row_scores: Floats
    column_scores: Floats
    correlation: float
    outcome: Outcome


def trend_test(full: Crosstab, row_scores: object, col_scores: object) -> Trend:
    """Test M² = (n − 1) r². Scores are given out before empty levels go, to keep the spacing."""
    table = full.without_empty()
    rows, columns = full.filled()
    u = _scores(row_scores, full.rows, rows, "row_scores")
    v = _scores(col_scores, full.columns, columns, "col_scores")
    n = int(table.counts.sum())
    shares = table.counts / n
    correlation = (
        _standardised(u, shares.sum(axis=1)) @ shares @ _standardised(v, shares.sum(axis=0))
    )
    r = float(np.clip(correlation, -1, 1))

    notes = list(table.notes)
    for given, labels, noun in (
        (row_scores, table.rows, "rows"),
        (col_scores, table.columns, "columns"),
    ):
        if given is None and len(labels) > 2:
            _check_order(labels, noun, notes)
    statistic = (n - 1) * r**2
    outcome = Outcome(
        "Linear-by-linear trend test", "M²", statistic, 1, from_tail(statistic, 1), tuple(notes)
    )
    return Trend(table, u, v, r, outcome)


def _scores(given: object, labels: pd.Index, filled: Mask, option: str) -> Floats:
    if given is None:
        return np.arange(1, len(filled) + 1, dtype=float)[filled]
    if isinstance(given, pd.Series) and is_positions(given.index) and len(given) == len(labels):
        given = given if set(labels) == set(given.index) else given.to_numpy()
    if isinstance(given, Mapping | pd.Series):
        by_label = dict(given.items())
        if absent := [label for label in labels[filled] if label not in by_label]:
            raise DataError(
                f"{option} has no score for {listing(absent)}. Give one for each label, or a list "
                "in the table's order."
            )
        given = [by_label[label] for label in labels[filled]]
    try:
        scores = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        scores = np.array([])
    if scores.shape == filled.shape:
        scores = scores[filled]
    if scores.shape != (filled.sum(),) or not np.isfinite(scores).all() or np.ptp(scores) == 0:
        raise DataError(
            f"{option} must be {len(labels)} numbers, not all equal: one for each of "
            f"{listing(labels)}."
        )
    return scores


def _standardised(scores: Floats, shares: Floats) -> Floats:
    centred = scores - shares @ scores
    return np.asarray(centred / np.sqrt(shares @ centred**2))


def in_natural_order(table: Crosstab) -> Crosstab:
    """Sort levels such as ``"<10"`` and ``"10-19"`` by their numbers rather than as text."""

    def order(labels: pd.Index) -> Ints:
        ranges = [] if _is_ordered(labels) else read_ranges(labels)
        return range_order(ranges) if ranges else np.arange(len(labels))

    rows, columns = order(table.rows), order(table.columns)
    counts = table.counts[np.ix_(rows, columns)]
    return Crosstab(counts, table.rows[rows], table.columns[columns], table.notes)


def _is_ordered(labels: pd.Index) -> bool:
    return isinstance(labels.dtype, pd.CategoricalDtype) and bool(labels.dtype.ordered)


def _check_order(labels: pd.Index, noun: str, notes: list[str]) -> None:
    if _is_ordered(labels):
        return
    remedy, names = "reorder them with .loc, or give their scores by label.", labels.tolist()
    if ranges := read_ranges(labels):
        if np.ptp(np.diff(range_order(ranges))):
            report(f"The {noun} {listing(names)} are not in order of size: {remedy}", notes)
    elif all(isinstance(name, str) for name in names) and names == sorted(names):
        notes.append(
            f"The {noun} are in alphabetical order. If that is not their natural order, {remedy}"
        )
