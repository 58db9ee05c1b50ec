"""The tests of the residuals, with what each checks and what to try where it fails."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from formulareg.fitting.fit import Fit
from formulareg.inference.diagnostics.residual_tests import MOST_SHAPIRO_ROWS, residual_tests
from formulareg.render import ResultFrame, result_frame

_LEVEL = 0.05


class _Assumption(NamedTuple):
    """What some tests check, what it means if one of them fails, and the remedy."""

    name: str
    tests: tuple[str, ...]
    failure: str
    remedy: str


_ASSUMPTIONS = (
    _Assumption(
        "equal spread",
        ("breusch_pagan", "white"),
        "The spread of the residuals is not constant.",
        'Try cov_type="HC3", weights, or the logarithm of the response.',
    ),
    _Assumption(
        "normal errors",
        ("jarque_bera", "shapiro"),
        "The residuals are not normal, which matters most for prediction intervals and small "
        "samples.",
        "Look at plot() for outliers, and try a logarithm or rlm().",
    ),
    _Assumption(
        "independent rows",
        ("durbin_watson", "breusch_godfrey"),
        "Neighbouring rows have correlated residuals.",
        'If the rows are in order of time, try cov_type="HAC"; if in groups, cov_type="cluster".',
    ),
    _Assumption(
        "no missed curve",
        ("reset",),
        "The model misses a curve.",
        "Try poly(x, 2), a spline such as ns(x, 3), a logarithm, or an interaction.",
    ),
)


def diagnostics(fit: Fit, lags: int) -> ResultFrame:
    """Test the residuals, and say what to conclude."""
    frame = residual_tests(fit, lags)
    checks = {test: assumption.name for assumption in _ASSUMPTIONS for test in assumption.tests}
    verdicts = [
        None if pd.isna(p) else "fails" if p < _LEVEL else "passes" for p in frame["pvalue"]
    ]
    shown = frame.copy()
    shown["checks for"], shown[f"at {_LEVEL:.0%}"] = (
        pd.Series(checks),
        pd.Series(verdicts, frame.index),
    )
    facts = {"Formula": fit.design.formula.on_one_line}
    notes = _advice(fit, frame)
    return result_frame(frame, "Tests of the residuals", facts=facts, notes=notes, shown=shown)


def _advice(fit: Fit, frame: pd.DataFrame) -> Iterator[str]:
    failed = frame.index[frame["pvalue"] < _LEVEL]
    allowed_for = {}
    if fit.covariance.meat is not None:
        allowed_for["equal spread"] = "The robust covariance allows for that."
    if fit.covariance.kind in ("HAC", "DK"):
        allowed_for["independent rows"] = "The covariance allows for that, up to its longest lag."
    elif fit.covariance.clusters:
        allowed_for["independent rows"] = "The covariance allows for that within each cluster."
    for assumption in _ASSUMPTIONS:
        if failed.isin(assumption.tests).any():
            yield f"{assumption.failure} {allowed_for.get(assumption.name, assumption.remedy)}"
    if failed.empty and frame["pvalue"].notna().any():
        yield "No test finds a fault. With few rows they miss much, so look at plot() too."
    if fit.nobs > MOST_SHAPIRO_ROWS:
        yield (
            "With so many rows, a departure too small to matter can fail a test, and Shapiro-Wilk "
            "has no p-value. Judge by plot()."
        )
    if fit.absorption:
        yield (
            "Absorbing effects correlates the residuals, so the tests of independence have no "
            "p-value. Those of spread use the demeaned columns."
        )
    if frame["statistic"].isna().any():
        yield "A blank test cannot be made on this model."
