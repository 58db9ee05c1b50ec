"""Analysis of variance of one model, term by term."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from formulareg.errors import listing, warn
from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses import wald
from formulareg.inference.hypotheses.linear import table_facts
from formulareg.inference.hypotheses.terms import (
    TYPE_NOTES,
    TwoValues,
    interacting_numbers,
    read_type,
    term_hypotheses,
    tested_terms,
    two_valued,
)
from formulareg.render import ResultFrame, result_frame

HEADINGS = {"sum_sq": "sum of squares", "mean_sq": "mean square", "partial_eta_sq": "partial η²"}
_COLUMNS = pd.Index(["sum_sq", "mean_sq", "F", "pvalue", "partial_eta_sq"])


def anova(fit: Fit, typ: int | str) -> ResultFrame:
    """Tabulate each term's sum of squares and F test."""
    typ = read_type(typ)
    two_values = two_valued(fit) if typ == 3 else {}
    tests = list(_sequential(fit) if typ == 1 else _after_others(fit, typ, two_values))
    names, ssr = [term.name for term in tested_terms(fit)], fit.working.ssr
    problems = warn_of_problems(names, tests)
    df = np.array([test.df for test in tests], dtype=int)
    sum_sq, f, pvalue = np.reshape([(t.sum_sq, t.statistic, t.pvalue) for t in tests], (-1, 3)).T
    tested = np.where(df > 0, sum_sq, np.nan)
    with np.errstate(invalid="ignore"):
        rows = np.column_stack([sum_sq, tested / df, f, pvalue, tested / (tested + ssr)])
    rows = np.vstack([rows, [ssr, fit.dispersion, np.nan, np.nan, np.nan]])
    table = pd.DataFrame(rows, pd.Index([*names, "Residual"]), _COLUMNS.view())
    table.insert(0, "df", np.append(df, fit.df_resid))
    notes = [TYPE_NOTES[typ], *problems]
    if fit.has_sigma:
        notes.append("sigma= fixes the residual mean square at 1, so each sum of squares is a χ².")
    if two_values:
        notes.append(
            f"With only two values, these count as factors: {listing(two_values, quote=False)}."
        )
    if typ == 3 and (others := [key for key in interacting_numbers(fit) if key not in two_values]):
        notes.append(f"Lower terms are tested where these are 0: {listing(others, quote=False)}.")
    if fit.resists_outliers:
        table = table[["df", "F", "pvalue"]].iloc[:-1]
        notes.append(f"F and p are Wald tests, on {fit.df_resid:,} residual df.")
    elif not wald.is_classical(fit.estimates):
        notes.append(
            "F and p are Wald tests; the sums of squares take no account of the covariance."
        )
    title = f"Analysis of variance, type {'I' * typ}"
    return result_frame(table, title, notes=notes, facts=table_facts(fit), headings=HEADINGS)


def warn_of_problems(
    names: list[str], tests: list[wald.JointTest], statistic: str = "F"
) -> list[str]:
    """Warn of the rows of a table that have no statistic, and return the same words as notes."""
    by_problem: dict[str, list[str]] = {}
    for name, test in zip(names, tests, strict=True):
        if problem := test.problem if test.df else "it adds nothing that can be estimated":
            by_problem.setdefault(problem, []).append(name)
    notes = [
        f"{statistic} is NaN for {listing(rows, quote=False)}: {why}."
        for why, rows in by_problem.items()
    ]
    for note in notes:
        warn(note)
    return notes


def _sequential(fit: Fit) -> Iterator[wald.JointTest]:
    """Type I: each term after those before it, which is the order of the whitened estimates."""
    start = int(fit.columns.intercept)
    for term in tested_terms(fit):
        count = int(np.count_nonzero(fit.estimates.kept[term.columns]))
        directions = np.eye(count, fit.rank, start)
        yield wald.of_directions(
            fit.estimates, directions, fit.estimates.whitened()[start : start + count]
        )
        start += count


def _after_others(fit: Fit, typ: int, two_values: TwoValues) -> Iterator[wald.JointTest]:
    """Types II and III. Warn of any term whose equations cannot all be estimated."""
    incomplete = []
    for term, one in zip(tested_terms(fit), term_hypotheses(fit, typ, two_values), strict=True):
        test = one.wald_test(fit.estimates)
        if one.equations is not None and 0 < test.df < len(one.equations):
            incomplete.append(term.name)
        yield test
    if incomplete:
        warn(
            f"The type III test of {listing(incomplete, quote=False)} covers only the comparisons "
            "that can be estimated, since some cells are empty or aliased. Type II uses them all."
        )
