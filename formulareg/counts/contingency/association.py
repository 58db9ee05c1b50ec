"""How strong an association is: between ordered levels, between raters, and for every pair."""

import math
from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from formulareg.counts.contingency.cells import normal_pvalue, table_v
from formulareg.counts.contingency.order import describe_scores, level_scores
from formulareg.counts.contingency.paired import with_same_levels
from formulareg.counts.contingency.read_table import read_crosstab
from formulareg.counts.counting import check_spellings, named_column
from formulareg.counts.pvalues.choice import check_flag
from formulareg.data.dataset import Dataset
from formulareg.data.series import levels_of
from formulareg.errors import DataError, check_alpha, check_choice, listing
from formulareg.linalg.arrays import Codes, Floats
from formulareg.render import Number, ResultFrame, result_frame

MAX_LEVELS = 1_000


def ordinal_association(
    table: object,
    other: object = None,
    *,
    data: object = None,
    counts: object = None,
    row_scores: object = None,
    col_scores: object = None,
    alpha: float = 0.05,
    as_given: bool = False,
) -> ResultFrame:
    """Measure how far one ordered variable rises with another, from −1 to 1.

    Parameters
    ----------
    table, other, data, counts, as_given
        A table of counts or two columns, as for `chisq_independence`.
    row_scores, col_scores : list, dict or Series, optional
        As for `trend_test`. Only their order matters.
    alpha : float
        One minus the level of the intervals.

    Returns
    -------
    DataFrame
        An estimates frame of Goodman and Kruskal's `gamma`, Kendall's `tau_b`, and `somers_d` of
        the columns given the rows. All three are zero together, so they share Kendall's test.

    Examples
    --------
    >>> import formulareg as fr
    >>> heights = fr.datasets.load("heights")
    >>> fr.ordinal_association("father", "child", data=heights).estimate.round(3).to_dict()
    {'gamma': 0.26, 'tau_b': 0.175, 'somers_d': 0.175}
    """
    full = read_crosstab(table, other, data=data, counts=counts, as_given=as_given)
    tested, (rows, columns) = full.without_empty(), full.nonempty()
    u = level_scores(full.rows, rows, row_scores, "row_scores")
    v = level_scores(full.columns, columns, col_scores, "col_scores")
    # Sort the levels, and merge those with equal scores.
    i, j = np.unique(u, return_inverse=True)[1], np.unique(v, return_inverse=True)[1]
    cells = np.zeros((i.max() + 1, j.max() + 1))
    np.add.at(cells, np.ix_(i, j), tested.counts)

    n, row_totals, column_totals = cells.sum(), cells.sum(axis=1), cells.sum(axis=0)
    # For an observation in each cell: its concordant less its discordant partners, and those that
    # are not tied with it in the row, in the column, or in either.
    net = _before_less_after(_before_less_after(cells).T).T
    other_row, other_column = n - row_totals[:, None], n - column_totals
    untied = other_row + other_column - n + cells
    score = (cells * net).sum()
    z = score / 2 / math.sqrt(_kendall_variance(row_totals, column_totals))

    # Each measure divides the score by the geometric mean of two counts of pairs. Its standard
    # error comes by the delta method.
    records = {}
    for name, partners in {
        "gamma": (untied, untied),
        "tau_b": (other_row, other_column),
        "somers_d": (other_row, other_row),
    }.items():
        first, second = ((cells * each).sum() for each in partners)
        estimate = score / math.sqrt(first * second)
        gradient = 2 * net / math.sqrt(first * second)
        gradient -= estimate * (partners[0] / first + partners[1] / second)
        records[name] = _bounded_row(estimate, math.sqrt((cells * gradient**2).sum()), z, alpha)
    facts = {
        "Row order": describe_scores(tested.rows, u),
        "Column order": describe_scores(tested.columns, v),
        "n": int(n),
    }
    notes = [*tested.notes, "Somers' D is of the columns, given the rows."]
    return _measures(records, "Association of ordered levels", facts, notes, alpha)


def kappa(
    table: object,
    other: object = None,
    *,
    data: object = None,
    counts: object = None,
    weighting: str | None = None,
    scores: object = None,
    alpha: float = 0.05,
    as_given: bool = False,
) -> ResultFrame:
    """Measure how far two raters agree beyond chance, by Cohen's kappa.

    Parameters
    ----------
    table, other, data, counts, as_given
        The two raters' answers, as for `mcnemar`.
    weighting : {None, "linear", "quadratic"}
        For ordered levels: count a disagreement by the distance between them, or by its square.
    scores : list, dict or Series, optional
        The levels' order or scores, as for `trend_test`.
    alpha : float
        One minus the level of the interval.

    Returns
    -------
    DataFrame
        An estimates frame. `se` and the interval hold at the estimate; the test uses the standard
        error that holds when agreement is only by chance (Fleiss, Cohen and Everitt, 1969).

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.kappa([[20, 5], [10, 15]]).estimate.round(3).item()
    0.4
    """
    check_choice("weighting", weighting, (None, "linear", "quadratic"))
    given = read_crosstab(table, other, data=data, counts=counts, as_given=as_given)
    square = with_same_levels(given, as_given=as_given)
    used = np.logical_or(*square.nonempty())
    if used.sum() < 2:
        raise DataError("The raters gave only one answer, so agreement by chance is certain.")
    n = int(square.counts.sum())
    shares = square.counts[np.ix_(used, used)] / n
    facts: dict[str, object] = {"n": n, "Same answer": f"{shares.trace():.1%}"}
    disagreement = 1 - np.eye(len(shares))
    if weighting:
        points = level_scores(square.rows, used, scores, "scores")
        disagreement = np.abs(points[:, None] - points) ** (1 if weighting == "linear" else 2)
        facts["Order"] = describe_scores(square.rows[used], points)
    elif scores is not None:
        raise DataError("scores= is for a weighted kappa. Add weighting='linear' or 'quadratic'.")

    rows, columns = shares.sum(axis=1), shares.sum(axis=0)
    by_chance = rows @ disagreement @ columns
    margins = (disagreement @ columns)[:, None] + rows @ disagreement

    def standard_error(cells: Floats, value: float) -> float:
        gradient = ((1 - value) * (margins - by_chance) - disagreement) / by_chance
        return math.sqrt((cells * gradient**2).sum() / n)

    estimate = float(1 - (shares * disagreement).sum() / by_chance)
    null_se = standard_error(np.outer(rows, columns), 0)
    z = estimate / null_se if null_se > 1e-12 else math.nan
    record = _bounded_row(estimate, standard_error(shares, estimate), z, alpha)
    title = f"Cohen's kappa, with {weighting} weights" if weighting else "Cohen's kappa"
    return _measures({"kappa": record}, title, facts, list(square.notes), alpha)


def cramers_v(data: object, *, corrected: bool = True) -> ResultFrame:
    """Measure the association of every pair of categorical columns, from 0 to 1.

    Parameters
    ----------
    data : DataFrame
        Its text, categorical and boolean columns are used; if it has none, its columns of whole
        numbers. Each pair uses the rows that have both values.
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
    columns = _categorical_columns(data, notes)
    values = np.eye(len(columns))
    for (i, (first, r)), (j, (second, c)) in combinations(enumerate(columns.values()), 2):
        cells = np.bincount(first * c + second, minlength=r * c).reshape(r, c)[1:, 1:]
        cells = cells[cells.any(axis=1)][:, cells.any(axis=0)]
        varies = min(cells.shape) > 1
        values[i, j] = values[j, i] = table_v(cells, corrected=corrected) if varies else np.nan
    if np.isnan(values).any():
        notes.append("A pair is blank if either column is constant in the rows that have both.")
    frame = pd.DataFrame(values, list(columns), list(columns))
    title = "Cramér's V, corrected for bias" if corrected else "Cramér's V"
    shown = frame.map(lambda value: None if np.isnan(value) else Number(f"{value:.3f}"))
    return result_frame(frame, title, notes=notes, shown=shown)


def _categorical_columns(data: object, notes: list[str]) -> dict[str, tuple[Codes, int]]:
    """Return each categorical column's codes, 0 where missing, and how many codes there are."""
    dataset = Dataset(data, frozen=True)
    names = [name for name in dataset.names if dataset[name].kind in ("label", "boolean")]
    most = max(len(dataset.index) / 2, 10 if names else 0)  # levels; more are IDs, or counts
    is_crosstab = isinstance(data, pd.DataFrame) and data.columns.name is not None
    if not (names or is_crosstab):
        numeric = (name for name in dataset.names if dataset[name].kind == "number")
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
    if left_out := [name for name in dataset.names if name not in columns]:
        notes.append(f"Left out as measurements or IDs: {listing(left_out)}. {remedy}")
    return columns


def _before_less_after(cells: Floats) -> Floats:
    """Return, for each cell, the sum of the cells above it less the sum of those below."""
    return np.asarray(2 * cells.cumsum(axis=0) - cells - cells.sum(axis=0))


def _kendall_variance(rows: Floats, columns: Floats) -> float:
    """Return the variance of Kendall's score under independence, given the ties in each margin."""
    n = rows.sum()
    pairs = [n * (n - 1) - (t * (t - 1)).sum() for t in (rows, columns)]
    triples = [n * (n - 1) * (n - 2) - (t * (t - 1) * (t - 2)).sum() for t in (rows, columns)]
    return float((math.prod(pairs) / 2 + math.prod(triples) / (9 * max(n - 2, 1))) / (n * (n - 1)))


def _bounded_row(estimate: float, se: float, z: float, alpha: float) -> dict[str, float]:
    """Return a row of an estimates frame, for a measure that lies between −1 and 1."""
    check_alpha(alpha)
    margin = -special.ndtri(alpha / 2) * se if se > 1e-12 else math.nan
    lower, upper = np.clip([estimate - margin, estimate + margin], -1, 1)
    test = {"statistic": z, "df": math.inf, "pvalue": normal_pvalue(z)}
    return {"estimate": estimate, "se": se, **test, "lower": lower, "upper": upper}


def _measures(
    records: dict[str, dict[str, float]],
    title: str,
    facts: Mapping[str, object],
    notes: list[str],
    alpha: float,
) -> ResultFrame:
    frame = pd.DataFrame(list(records.values()), list(records))
    if frame["lower"].hasnans:
        notes.append("A measure whose standard error is zero in this sample has no interval.")
    return result_frame(frame, title, notes=notes, facts=facts, alpha=alpha, statistic="z")
