"""How strong an association is: between ordered levels, or between two raters."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from formulareg.counts.contingency.cells import normal_pvalue
from formulareg.counts.contingency.order import describe_scores, level_scores
from formulareg.counts.contingency.paired import with_same_levels
from formulareg.counts.contingency.read_table import read_crosstab
from formulareg.errors import DataError, check_alpha, check_choice
from formulareg.linalg.arrays import Floats
from formulareg.render import ResultFrame, result_frame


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
