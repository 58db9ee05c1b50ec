"""McNemar's test for paired yes-or-no answers, and Bowker's test of symmetry for more levels."""

import numpy as np
import pandas as pd

from formulareg.counts.contingency.crosstab import Crosstab, TableResult
from formulareg.counts.contingency.read_table import read_crosstab
from formulareg.counts.counting import check_size, sorted_order
from formulareg.counts.labels import is_positions, label_key
from formulareg.counts.pvalues import exact, simulation
from formulareg.counts.pvalues.choice import PValueOptions, check_flag
from formulareg.counts.result import warn_and_note
from formulareg.errors import DataError, listing, plural
from formulareg.render import Summary


class SymmetryResult(TableResult):
    """The result of `mcnemar`.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.mcnemar([[30, 1], [6, 20]]).method
    "McNemar's test (exact)"
    """

    def summary(self) -> Summary:
        """Report the test and the table.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.mcnemar([[30, 1], [6, 20]]).summary().facts["Pairs that differ"]
        7
        """
        facts = {"Pairs": self.n, "Pairs that differ": self.n - int(self._table.counts.trace())}
        null = "each change is as likely as its reverse"
        return self._summary(facts, [self._observed_table()], null=null)


def mcnemar(
    table: object,
    other: object = None,
    *,
    data: object = None,
    counts: object = None,
    correction: bool = False,
    method: str = "auto",
    seed: int | None = 0,
    as_given: bool = False,
) -> SymmetryResult:
    """Test paired answers for a change: McNemar's test, or Bowker's for more than two levels.

    Parameters
    ----------
    table, other, data, counts
        A table of first against second answers, or the two columns. Columns are matched to rows
        by label, and a level that one side never took counts as zero.
    correction : bool
        Whether to apply the continuity correction to a 2 × 2 table.
    method, seed
        As for `chisq_independence`. A 2 × 2 table with fewer than ten pairs that differ gets the
        exact binomial p-value.
    as_given : bool
        As for `chisq_independence`. Rows and columns with no label in common are then paired by
        position.

    Returns
    -------
    SymmetryResult

    Examples
    --------
    >>> import formulareg as fr
    >>> result = fr.mcnemar([[50, 5], [15, 30]])
    >>> result.statistic, round(result.pvalue, 4)
    (5.0, 0.0253)
    """
    options = PValueOptions(method=method, seed=seed)
    check_flag("correction", correction)
    given = read_crosstab(table, other, data=data, counts=counts, as_given=as_given)
    square = with_same_levels(given, as_given=as_given)
    used = np.logical_or(*square.nonempty())  # unused categories would turn McNemar's into Bowker's
    return _test_symmetry(
        square.select(used, used) if used.sum() > 1 else square, options, correction
    )


def _test_symmetry(square: Crosstab, options: PValueOptions, correction: bool) -> SymmetryResult:
    counts, notes = square.counts, []
    if not counts.any():
        raise DataError("The table holds no counts.")
    upper = np.triu_indices(len(counts), 1)
    one_way, both_ways = counts[upper], (counts + counts.T)[upper]
    name = "McNemar's test" if len(counts) <= 2 else "Bowker's test of symmetry"
    if not both_ways.any():
        notes.append("No pair of answers differs, so there is no change to test.")
    elif unused := int(np.count_nonzero(both_ways == 0)):
        notes.append(f"df leaves out {plural(unused, 'pair')} of levels with no change either way.")
    one_way, both_ways = one_way[both_ways > 0], both_ways[both_ways > 0]

    difference = np.abs(2.0 * one_way - both_ways)
    if correction and len(counts) == 2:
        difference, name = np.maximum(difference - 1, 0), f"{name} with continuity correction"
    elif correction:
        notes.append("The continuity correction is for 2 × 2 tables, and was not applied.")
    statistic, df = float((difference**2 / both_ways).sum()), len(both_ways)
    pvalue = options.by_cochrans_rule(
        statistic,
        df,
        np.repeat(both_ways / 2, 2),
        lambda budget: exact.symmetry_pvalue(one_way, both_ways, budget),
        lambda: simulation.random_splits(one_way, both_ways),
    )
    return SymmetryResult(square, name, "X²", statistic, df, pvalue, notes)


def with_same_levels(table: Crosstab, *, as_given: bool) -> Crosstab:
    """Put the columns in the order of the rows, adding any level that one side never took."""
    rows, columns = table.rows.tolist(), table.columns.tolist()
    labels = rows + columns
    keys = [label_key(label) for label in labels]
    if len(set(keys[: len(rows)])) < len(rows) or len(set(keys[len(rows) :])) < len(columns):
        keys = labels
    row_keys, column_keys = keys[: len(rows)], keys[len(rows) :]
    repeated = len(set(row_keys)) < len(rows) or len(set(column_keys)) < len(columns)
    unlabelled = is_positions(table.rows) or is_positions(table.columns)
    # With one level a side, every answer changed.
    unrelated = len(labels) > 2 and set(row_keys).isdisjoint(column_keys)
    if unlabelled or repeated or unrelated:
        if len(rows) != len(columns) or len(rows) < 2:
            raise DataError(
                f"Paired answers need the same levels on both sides, two at least, but the rows "
                f"are {listing(rows)} and the columns {listing(columns)}. Label them alike."
            )
        if not (unlabelled or as_given):
            raise DataError(
                f"The rows are {listing(rows)} and the columns {listing(columns)}, so it is not "
                "clear which answers are the same. Label them alike with .replace() or .rename(), "
                "or pass as_given=True to pair them in this order."
            )
        return table

    place = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    check_size([len(place)] * 2)
    counts = np.zeros((len(place),) * 2, np.intp)
    counts[: len(rows), [place[key] for key in column_keys]] = table.counts
    added = [x for x, key in zip(labels, keys, strict=True) if place[key] >= len(rows)]
    levels = table.rows
    if added:
        declared = isinstance(levels, pd.CategoricalIndex) and set(added) <= set(levels.categories)
        levels = pd.Index(rows + added, dtype=levels.dtype if declared else None, name=levels.name)
    across = levels if levels.nlevels > 1 else levels.rename(table.columns.name)
    notes = list(table.notes)
    if added and len(rows) > 1 and (rows_only := set(row_keys) - set(column_keys)):
        before = [x for x, key in zip(rows, row_keys, strict=True) if key in rows_only]
        warn_and_note(
            f"Only the rows have {listing(before)}, and only the columns {listing(added)}. They "
            "were taken as different answers; if they are the same, label them alike.",
            notes,
        )
    square = Crosstab(counts, levels, across, tuple(notes))
    if not added:
        return square
    # The added levels came last, which is no order of their own.
    order = sorted_order(levels)
    return square.take(order, order)
