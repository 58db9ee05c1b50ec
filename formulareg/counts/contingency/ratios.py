"""Odds ratios and risk ratios of a 2 × 2 table, with intervals."""

import math

import numpy as np
import pandas as pd
from scipy import special

from formulareg.counts.contingency.crosstab import Crosstab, read_crosstab
from formulareg.counts.contingency.independence import cell_contributions
from formulareg.counts.labels import is_positions
from formulareg.counts.pvalues import chisquare, exact
from formulareg.errors import DataError, check_alpha, check_choice, did_you_mean, listing
from formulareg.linalg.arrays import Ints
from formulareg.render import format_label


def odds_ratio(
    table: object,
    other: object = None,
    *,
    event: object = None,
    baseline: object = None,
    alpha: float = 0.05,
    method: str = "auto",
) -> pd.DataFrame:
    """Estimate the odds ratio of a 2 × 2 table, whose rows are groups and columns outcomes.

    Parameters
    ----------
    table, other
        A table of counts or two columns, as for `chisq_independence`.
    event : label, optional
        The column whose odds are compared; by default the first.
    baseline : label, optional
        The row in the denominator; by default the second.
    alpha : float
        One minus the level of the interval.
    method : {"auto", "wald", "exact"}
        ``"auto"`` gives the Wald interval of the logarithm, unless a cell is zero: then the exact
        conditional interval, and Fisher's p-value.

    Returns
    -------
    DataFrame
        An estimates frame, whose one row is labelled with what is compared. `se` is the standard
        error of the logarithm.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.odds_ratio([[20, 10], [11, 19]])[["estimate", "lower", "upper"]].round(3)
                                     estimate  lower  upper
    odds of column 0: row 0 / row 1     3.455  1.195   9.99
    """
    crosstab = _oriented(read_crosstab(table, other), event, baseline)
    check_choice("method", method, ("auto", "wald", "exact"))
    counts = crosstab.counts
    # Woolf's standard error of the logarithm.
    se = math.sqrt((1 / counts).sum()) if counts.all() else math.nan
    row = wald_row(sample_odds_ratio(counts), se, alpha)
    if method == "exact" or (method == "auto" and not counts.all()):
        from scipy.stats.contingency import odds_ratio as conditional

        row["pvalue"] = exact.two_by_two_pvalue(counts, "two-sided")
        row["lower"], row["upper"] = conditional(counts).confidence_interval(1 - alpha)
        row["statistic"] = math.nan
    return pd.DataFrame([row], index=[comparison(crosstab, "odds")])


def risk_ratio(
    table: object,
    other: object = None,
    *,
    event: object = None,
    baseline: object = None,
    alpha: float = 0.05,
    method: str = "auto",
) -> pd.DataFrame:
    """Estimate the ratio of two groups' risks, from a 2 × 2 table with the groups as rows.

    Parameters
    ----------
    table, other, event, baseline, alpha
        As for `odds_ratio`. A crosstab puts False and "no" first, so `event` is often needed.
    method : {"auto", "wald", "score"}
        ``"auto"`` gives the Wald interval of the logarithm, unless a cell is zero: then Koopman's
        score interval, and the p-value of Pearson's test.

    Returns
    -------
    DataFrame
        An estimates frame, as for `odds_ratio`.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.risk_ratio([[20, 10], [11, 19]])[["estimate", "lower", "upper"]].round(3)
                                     estimate  lower  upper
    risk of column 0: row 0 / row 1     1.818  1.066  3.101
    """
    crosstab = _oriented(read_crosstab(table, other), event, baseline)
    check_choice("method", method, ("auto", "wald", "score"))
    counts = crosstab.counts
    (a, b), (c, d) = counts.tolist()
    # Katz's standard error of the logarithm.
    se = math.sqrt(b / (a * (a + b)) + d / (c * (c + d))) if a and c else math.nan
    row = wald_row(a * (c + d) / (c * (a + b)) if c else math.inf, se, alpha)
    if method == "score" or (method == "auto" and not counts.all()):
        pearson = float(cell_contributions(counts, "pearson").sum())
        row["statistic"] = math.copysign(math.sqrt(pearson), row["estimate"] - 1)
        row["pvalue"] = chisquare.tail(pearson, 1)
        row["lower"] = _score_lower_limit(counts, alpha)
        row["upper"] = 1 / _score_lower_limit(counts[::-1], alpha) if c else math.inf
    return pd.DataFrame([row], index=[comparison(crosstab, "risk")])


def sample_odds_ratio(counts: Ints) -> float:
    """Return ad / bc for a 2 × 2 table; NaN if a row or column is empty."""
    (a, b), (c, d) = counts.tolist()
    return a * d / (b * c) if b * c else np.inf if a * d else np.nan


def _oriented(table: Crosstab, event: object, baseline: object) -> Crosstab:
    """Return a 2 × 2 table with the event in its first column and the baseline in its last row."""
    table = table.without_empty()
    table.require_two_by_two("A ratio")
    column = 0 if event is None else _position(table.columns, event, "event")
    row = 1 if baseline is None else _position(table.rows, baseline, "baseline")
    return table.take(slice(None, None, 1 if row else -1), slice(None, None, -1 if column else 1))


def wald_row(ratio: float, log_se: float, alpha: float) -> dict[str, float]:
    """Return a row of an estimates frame, for a ratio whose logarithm is near normal."""
    check_alpha(alpha)
    z = math.log(ratio) / log_se if ratio else math.nan
    factor = math.exp(-special.ndtri(alpha / 2) * log_se)
    return {
        "estimate": ratio,
        "se": log_se,
        "statistic": z,
        "df": math.inf,
        "pvalue": float(2 * special.ndtr(-abs(z))),
        "lower": ratio / factor,
        "upper": ratio * factor,
    }


def comparison(table: Crosstab, measure: str) -> str:
    """Say which way round a ratio is, since the order of a crosstab is seldom chosen."""
    first, second = (_describe_level(table.rows, row, "row") for row in range(2))
    return f"{measure} of {_describe_level(table.columns, 0, 'column')}: {first} / {second}"


def _position(labels: pd.Index, label: object, option: str) -> int:
    if label not in labels.tolist():
        raise DataError(
            f"{option}={label!r} is not one of {listing(labels)}.{did_you_mean(label, labels)}"
        )
    return labels.tolist().index(label)


def _score_lower_limit(counts: Ints, alpha: float) -> float:
    """Return the least risk ratio that Pearson's test does not reject (Koopman, 1984)."""
    from scipy.optimize import brentq

    events, sizes = counts[:, 0].astype(float), counts.sum(axis=1, dtype=float)
    if not events[0]:
        return 0.0

    def excess(log_ratio: float) -> float:
        # The maximum-likelihood risks, given their ratio, solve a quadratic.
        ratio = math.exp(log_ratio)
        linear = ratio * (sizes[0] + events[1]) + events[0] + sizes[1]
        root = math.sqrt(max(linear**2 - 4 * ratio * sizes.sum() * events.sum(), 0))
        risks = np.array([ratio, 1]) * 2 * events.sum() / (linear + root)
        variance = np.maximum(sizes * risks * (1 - risks), 1e-12)
        pearson = ((events - sizes * risks) ** 2 / variance).sum()
        return float(pearson - special.chdtri(1, alpha))

    estimate = math.log(events[0] / sizes[0] * sizes[1] / max(events[1], 1e-6))
    return math.exp(brentq(excess, estimate - 100, estimate, xtol=1e-13))


def _describe_level(labels: pd.Index, position: int, noun: str) -> str:
    """Name a row or column as a reader would: ``smoker = yes``, ``yes`` or ``row 0``."""
    label = format_label(labels[position])
    if labels.name is not None:
        return f"{format_label(labels.name)} = {label}"
    return f"{noun} {label}" if is_positions(labels) else label
