"""Cramér's V for every pair of categorical columns in a frame."""

from itertools import combinations

import numpy as np
import pandas as pd

from formulareg.counts.contingency.cells import table_v
from formulareg.counts.contingency.read_table import check_equal_cells
from formulareg.counts.counting import as_counts, check_spellings, named_column
from formulareg.counts.pvalues.choice import check_flag
from formulareg.data.dataset import Dataset
from formulareg.data.series import levels_of
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Codes
from formulareg.render import Number, ResultFrame, result_frame

MAX_LEVELS = 1_000


def cramers_v(data: object, *, counts: str | None = None, corrected: bool = True) -> ResultFrame:
    """Measure the association of every pair of categorical columns, from 0 to 1.

    Parameters
    ----------
    data : DataFrame
        Its text, categorical and boolean columns are used; if it has none, its columns of whole
        numbers. Each pair uses the rows that have both values.
    counts : str, optional
        The column that says how many observations each row stands for.
    corrected : bool
        Whether to remove the upward bias of small samples and many levels (Bergsma, 2013).

    Returns
    -------
    DataFrame
        A square frame, with a row and a column for each column used.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.cramers_v(fr.datasets.load("penguins"))
    Cramér's V, corrected for bias
    ==============================
             species  island  sex
    -------------------------------
    species  1.000    0.657   0.000
    island   0.657    1.000   0.000
    sex      0.000    0.000   1.000
    -------------------------------
    <BLANKLINE>
    Note: Left out as measurements or IDs: 'bill_length_mm', 'bill_depth_mm',
          'flipper_length_mm', 'body_mass_g', 'year'. To have numbers taken as
          categories, use .astype('category').
    """
    check_flag("corrected", corrected)
    notes: list[str] = []
    columns = _categorical_columns(data, counts, notes)
    repeats = None
    if counts is not None:
        column = named_column(counts, data)
        repeats = as_counts(column.to_numpy(), lambda i: f"The count in row {column.index[i]}", "")
    values = np.eye(len(columns))
    for (i, (first, r)), (j, (second, c)) in combinations(enumerate(columns.values()), 2):
        cells = np.bincount(first * c + second, repeats, r * c).reshape(r, c)[1:, 1:]
        cells = cells[cells.any(axis=1)][:, cells.any(axis=0)]
        varies = min(cells.shape) > 1
        values[i, j] = values[j, i] = table_v(cells, corrected=corrected) if varies else np.nan
    if counts is None and np.allclose(values, np.eye(len(columns))):
        check_equal_cells(cells, notes)
    if np.isnan(values).any():
        notes.append("A pair is blank if either column is constant in the rows that have both.")
    frame = pd.DataFrame(values, list(columns), list(columns))
    title = "Cramér's V, corrected for bias" if corrected else "Cramér's V"
    shown = frame.map(lambda value: None if np.isnan(value) else Number(f"{value:.3f}"))
    return result_frame(frame, title, notes=notes, shown=shown)


def _categorical_columns(
    data: object, counts: str | None, notes: list[str]
) -> dict[str, tuple[Codes, int]]:
    """Return each categorical column's codes, 0 where missing, and how many codes there are."""
    dataset = Dataset(data, frozen=True)
    every = [name for name in dataset.names if name != counts]
    names = [name for name in every if dataset[name].kind in ("label", "boolean")]
    most = max(len(dataset.index) / 2, 10 if names else 0)  # levels; more are IDs, or counts
    is_crosstab = isinstance(data, pd.DataFrame) and data.columns.name is not None
    if not (names or is_crosstab):
        numeric = (name for name in every if dataset[name].kind == "number")
        names = [name for name in numeric if not (dataset[name].numbers % 1 > 0).any()]
    columns = {}
    for name in names:
        codes, levels = levels_of(named_column(name, data))
        if len(levels) <= min(MAX_LEVELS, most):
            check_spellings(levels, notes)
            columns[name] = codes.astype(np.int32) + 1, len(levels) + 1
    remedy = "To have numbers taken as categories, use .astype('category')."
    if len(columns) < 2:
        raise DataError(
            f"cramers_v needs observations in two categorical columns or more. {remedy} For a "
            "table of counts, use chisq_independence(table).cramers_v."
        )
    if left_out := [name for name in every if name not in columns]:
        notes.append(f"Left out as measurements or IDs: {listing(left_out)}. {remedy}")
    return columns
