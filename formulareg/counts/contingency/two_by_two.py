"""Comparisons of two groups in a 2 × 2 table: which way round, their intervals, their frames."""

import math

import numpy as np
import pandas as pd
from scipy import special

from formulareg.counts.contingency.cells import (
    cell_contributions,
    normal_pvalue,
)
from formulareg.counts.contingency.crosstab import Crosstab
from formulareg.counts.labels import is_positions
from formulareg.counts.pvalues import chisquare, hypergeometric
from formulareg.data.text_checks import is_no_then_yes
from formulareg.errors import (
    DataError,
    check_alpha,
    did_you_mean,
    listing,
)
from formulareg.linalg.arrays import Ints
from formulareg.render import ResultFrame, result_frame

LOG_SCALE = "The standard error is that of the ratio's logarithm."


def odds_ratio_row(counts: Ints, alpha: float, method: str) -> tuple[dict[str, float], str]:
    """Return the odds ratio as a row of an estimates frame, and the name of its interval."""
    # Woolf's standard error of the logarithm.
    se = math.sqrt((1 / counts).sum()) if counts.all() else math.nan
    row = wald_row(sample_odds_ratio(counts), se, alpha)
    if method == "wald" or (method == "auto" and counts.all()):
        return row, "Wald"
    from scipy.stats.contingency import odds_ratio as conditional

    row["statistic"], row["pvalue"] = (
        math.nan,
        hypergeometric.two_by_two_pvalue(counts, "two-sided"),
    )
    row["lower"], row["upper"] = conditional(counts).confidence_interval(1 - alpha)
    return row, "exact, with the p-value of Fisher's test"


def risk_ratio_row(counts: Ints, alpha: float, method: str) -> tuple[dict[str, float], str]:
    """Return the risk ratio as a row of an estimates frame, and the name of its interval."""
    (a, b), (c, d) = counts.tolist()
    # Katz's standard error of the logarithm.
    se = math.sqrt(b / (a * (a + b)) + d / (c * (c + d))) if a and c else math.nan
    row = wald_row(a * (c + d) / (c * (a + b)) if c else math.inf, se, alpha)
    if method == "wald" or (method == "auto" and counts.all()):
        return row, "Wald"
    pearson = float(cell_contributions(counts, "pearson").sum())
    row["statistic"] = math.copysign(math.sqrt(pearson), row["estimate"] - 1)
    row["pvalue"] = chisquare.tail(pearson, 1)
    row["lower"] = _score_lower_limit(counts, alpha)
    row["upper"] = 1 / _score_lower_limit(counts[::-1], alpha) if c else math.inf
    return row, "Koopman's, with the p-value of Pearson's test"


def ratio_frame(
    table: Crosstab, measure: str, row: dict[str, float], title: str, interval: str, alpha: float
) -> ResultFrame:
    """Describe a ratio of odds or of risks."""
    note = "A count of zero leaves no standard error." if math.isnan(row["se"]) else LOG_SCALE
    return comparison_frame(table.noting(note), measure, "/", row, title, interval, alpha)


def comparison_frame(
    table: Crosstab,
    measure: str,
    sign: str,
    row: dict[str, float],
    title: str,
    interval: str,
    alpha: float,
) -> ResultFrame:
    """Describe one comparison, under a label that says which way round it is."""
    frame = pd.DataFrame([row], index=[comparison(table, measure, sign)])
    facts = {"Compares": frame.index[0], "Interval": interval}
    shown = frame.reset_index(drop=True)
    return result_frame(
        frame, title, facts=facts, notes=table.notes, alpha=alpha, statistic="z", shown=shown
    )


def sample_odds_ratio(counts: Ints) -> float:
    """Return ad / bc for a 2 × 2 table; NaN if a row or column is empty."""
    (a, b), (c, d) = counts.tolist()
    return a * d / (b * c) if b * c else np.inf if a * d else np.nan


def oriented(table: Crosstab, event: object, baseline: object) -> Crosstab:
    """Return a 2 × 2 table with the event in its first column and the baseline in its last row."""
    return table.take(*orientation(table, event, baseline))


def orientation(table: Crosstab, event: object, baseline: object) -> tuple[slice, slice]:
    """Return the order of rows that puts the baseline last, and of columns the event first."""
    table.require_two_by_two("A comparison of odds or risks")
    flip_rows, flip_columns = (
        not is_positions(labels) and is_no_then_yes(labels)
        for labels in (table.rows, table.columns)
    )
    if baseline is not None:
        flip_rows = _position(table.rows, baseline, "baseline") == 0
    if event is not None:
        flip_columns = _position(table.columns, event, "event") == 1
    return slice(None, None, -1 if flip_rows else 1), slice(None, None, -1 if flip_columns else 1)


def wald_row(ratio: float, log_se: float, alpha: float) -> dict[str, float]:
    """Return a row of an estimates frame, for a ratio whose logarithm is near normal."""
    check_alpha(alpha)
    z = math.log(ratio) / log_se if ratio and log_se else math.nan
    factor = math.exp(-special.ndtri(alpha / 2) * log_se)
    return {
        "estimate": ratio,
        "se": log_se,
        "statistic": z,
        "df": math.inf,
        "pvalue": normal_pvalue(z),
        "lower": ratio / factor,
        "upper": ratio * factor,
    }


def comparison(table: Crosstab, measure: str, sign: str = "/") -> str:
    """Say which way round a comparison is, since the order of a crosstab is seldom chosen."""
    first, second = table.describe(0, 0), table.describe(0, 1)
    return f"{measure} of {table.describe(1, 0)}: {first} {sign} {second}"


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
