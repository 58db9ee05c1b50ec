"""McNemar's test for paired yes-or-no answers, and Bowker's test of symmetry for more levels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from formulareg.counts import chisquare, exact, simulation
from formulareg.counts.crosstab import Crosstab
from formulareg.counts.independence import sparseness
from formulareg.counts.labels import label_key
from formulareg.counts.outcome import Outcome
from formulareg.counts.pvalues import Options, check_flag, from_tail
from formulareg.counts.tally import check_size, is_positions, report
from formulareg.errors import DataError, listing, plural


def squared(table: Crosstab) -> Crosstab:
    """Put the columns in the order of the rows, adding any level that one side never took."""
    rows, columns = table.rows.tolist(), table.columns.tolist()
    labels = rows + columns
    keys = [label_key(label) for label in labels]
    if len(set(keys[: len(rows)])) < len(rows) or len(set(keys[len(rows) :])) < len(columns):
        keys = labels
    row_keys, column_keys = keys[: len(rows)], keys[len(rows) :]
    repeated = len(set(row_keys)) < len(rows) or len(set(column_keys)) < len(columns)
    numbered = is_positions(table.rows) or is_positions(table.columns)
    # With one level a side, every answer changed.
    unrelated = len(labels) > 2 and set(row_keys).isdisjoint(column_keys)
    if numbered or repeated or unrelated:
        if len(rows) != len(columns) or len(rows) < 2:
            raise DataError(
                f"Paired answers need the same levels on both sides, two at least, but the rows "
                f"are {listing(rows)} and the columns {listing(columns)}. Label them alike."
            )
        note = "Rows and columns are labelled differently, so they were paired by position."
        return table if numbered else replace(table, notes=(*table.notes, note))

    place = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    check_size([len(place)] * 2)
    counts = np.zeros((len(place),) * 2, np.intp)
    counts[: len(rows), [place[key] for key in column_keys]] = table.counts
    added = [x for x, key in zip(labels, keys, strict=True) if place[key] >= len(rows)]
    levels = pd.Index(rows + added, name=table.rows.name) if added else table.rows
    across = levels if levels.nlevels > 1 else levels.rename(table.columns.name)
    notes = list(table.notes)
    if added and len(rows) > 1 and (lone := set(row_keys) - set(column_keys)):
        before = [x for x, key in zip(rows, row_keys, strict=True) if key in lone]
        report(
            f"Only the rows have {listing(before)}, and only the columns {listing(added)}. They "
            "were taken as different answers; if they are the same, label them alike.",
            notes,
        )
    square = Crosstab(counts, levels, across, tuple(notes))
    used = np.logical_or(*square.filled())  # unused categories would turn McNemar's into Bowker's
    return square.select(used, used) if used.sum() >= 2 else square


def symmetry_test(table: Crosstab, options: Options, *, correction: bool) -> Outcome:
    """Test whether changes from one level to another are as common as the reverse."""
    check_flag("correction", correction)
    counts, notes = table.counts, table.notes
    if not counts.any():
        raise DataError("The table holds no counts.")
    upper = np.triu_indices(len(counts), 1)
    above, totals = counts[upper], (counts + counts.T)[upper]
    name = "McNemar's test" if len(counts) <= 2 else "Bowker's test of symmetry"
    if not totals.any():
        notes += ("No pair of answers differs, so there is no change to test.",)
    elif unused := int(np.count_nonzero(totals == 0)):
        notes += (f"df leaves out {plural(unused, 'pair')} of levels with no change either way.",)
    above, totals = above[totals > 0], totals[totals > 0]

    imbalance = np.abs(2.0 * above - totals)
    if correction and len(counts) == 2:
        imbalance, name = np.maximum(imbalance - 1, 0), f"{name} with continuity correction"
    elif correction:
        notes += ("The continuity correction is for 2 × 2 tables, and was not applied.",)
    statistic, df = float((imbalance**2 / totals).sum()), len(totals)
    expected = np.repeat(totals / 2, 2)
    sparse = not chisquare.cochran_holds(expected)
    if df == 0 or options.wants_tail(sparse=sparse):
        pvalue = from_tail(statistic, df)
    else:
        pvalue = options.finite_sample_pvalue(
            lambda budget: exact.symmetry_pvalue(above, totals, budget),
            lambda: simulation.random_splits(above, totals),
        )
    if sparse:
        pvalue = pvalue.noting(sparseness(expected))
    return Outcome(name, "X²", statistic, df, pvalue, notes)
