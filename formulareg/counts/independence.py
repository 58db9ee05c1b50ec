"""Tests of independence in a two-way table: chi-square, Fisher's, and pairs of rows."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from formulareg.counts import chisquare, exact, simulation
from formulareg.counts.crosstab import Crosstab
from formulareg.counts.outcome import Outcome
from formulareg.counts.pvalues import (
    STATISTIC_NAMES,
    SYMBOLS,
    THOROUGH_WORK,
    Options,
    PValue,
    check_flag,
    from_tail,
)
from formulareg.errors import DataError, check_choice
from formulareg.linalg.arrays import Floats, Ints
from formulareg.probability.multiplicity import ADJUSTMENTS, adjust_pvalues

MAX_PAIRS = 50_000
MAX_SPARSE_PAIRS = 2_000


@dataclass(frozen=True, eq=False)
class Independence:
    """A chi-square test of independence, with the table and options that it was made from."""

    table: Crosstab
    options: Options
    correction: bool
    outcome: Outcome


def expected_counts(counts: Ints) -> Floats:
    """Return the counts that independence leads one to expect, given the margins."""
    rows = counts.sum(axis=1, dtype=float)
    return np.asarray(np.outer(rows, counts.sum(axis=0)) / rows.sum())


def cell_contributions(counts: Ints, statistic: str, *, correction: bool = False) -> Floats:
    """Return each cell's share of the statistic; Yates's correction is for 2 × 2 tables only."""
    expected = expected_counts(counts)
    difference = counts - expected
    if correction and counts.shape == (2, 2):
        difference -= np.clip(difference, -0.5, 0.5)
    return chisquare.contributions(statistic, difference, expected)


def residuals(counts: Ints, *, adjusted: bool) -> Floats:
    """Return Pearson residuals, or adjusted ones, which have variance 1 under independence."""
    variance = expected = expected_counts(counts)
    if adjusted:
        n = counts.sum()
        variance = expected * np.outer((n - counts.sum(axis=1)) / n, (n - counts.sum(axis=0)) / n)
    return np.asarray((counts - expected) / np.sqrt(variance))


def cramers_v(counts: Ints) -> float:
    """Return Cramér's V, which is always made from the uncorrected X²."""
    pearson = cell_contributions(counts, "pearson").sum()
    return min(float(np.sqrt(pearson / counts.sum() / max(min(counts.shape) - 1, 1))), 1.0)


def chisq_test(table: Crosstab, options: Options, *, correction: bool) -> Independence:
    """Test a table that has no empty row or column."""
    check_flag("correction", correction)
    statistic, df, pvalue = _test_counts(table.counts, options, correction)
    name, notes = f"{STATISTIC_NAMES[options.statistic]} test of independence", table.notes
    if correction and df == 1:
        name += " with Yates's correction"
    elif correction:
        notes += ("Yates's correction is for 2 × 2 tables, and was not applied.",)
    outcome = Outcome(name, SYMBOLS[options.statistic], statistic, df, pvalue, notes)
    return Independence(table, options, correction, outcome)


def _test_counts(counts: Ints, options: Options, correction: bool) -> tuple[float, int, PValue]:
    statistic = float(cell_contributions(counts, options.statistic, correction=correction).sum())
    df = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    expected = expected_counts(counts)
    sparse = df > 0 and not chisquare.cochran_holds(expected)
    if df == 0 or options.wants_tail(sparse=sparse):
        pvalue = from_tail(statistic, df)
    else:
        pvalue = options.finite_sample_pvalue(
            lambda budget: exact.table_pvalue(counts, options.statistic, budget),
            lambda: simulation.random_tables(counts, options.statistic),
        )
    return statistic, df, pvalue.noting(sparseness(expected)) if sparse else pvalue


def sparseness(expected: Floats, least: float = 5) -> str:
    """Say why the χ² tail cannot be relied on."""
    return (
        f"Expected counts are under {least:g} in {chisquare.falls_short(expected, least):,} of "
        f"{expected.size:,} cells (the least is {expected.min():.3g}): too small to rely on the "
        "chi-square tail."
    )


def compare_rows(test: Independence, adjust: str) -> pd.DataFrame:
    """Test each pair of rows as the whole table was tested, and adjust for their number."""
    check_choice("adjust", adjust, ADJUSTMENTS)
    counts, labels = test.table.counts, test.table.rows.to_flat_index()
    n_pairs = len(counts) * (len(counts) - 1) // 2
    if n_pairs > MAX_PAIRS:
        raise DataError(
            f"{len(counts):,} rows make {n_pairs:,} pairs; the limit is {MAX_PAIRS:,}. Test a "
            "table of fewer rows, or read resid_adjusted."
        )
    pairs = np.array(list(combinations(range(len(counts)), 2)))

    def subtable(pair: Ints) -> Ints:
        both = counts[pair]
        return both[:, both.any(axis=0)]

    options = test.options
    costly = 0
    for pair in pairs:
        sparse = not chisquare.cochran_holds(expected_counts(subtable(pair)))
        costly += not options.wants_tail(sparse=sparse)
        if costly > MAX_SPARSE_PAIRS:
            raise DataError(
                f"More than {MAX_SPARSE_PAIRS:,} pairs of rows need an exact or simulated p-value, "
                "which is the limit. Merge rare levels, or test a table of fewer rows."
            )
    if costly > 10:  # the pairs share the effort; only small p-values need many draws
        options = replace(options, work=options.work * 10 / costly, enough_extreme_draws=1000)

    records = []
    for both in map(subtable, pairs):
        statistic, df, pvalue = _test_counts(both, options, test.correction)
        records.append((statistic, df, pvalue.value, cramers_v(both), pvalue.source))
    frame = pd.DataFrame(
        records,
        index=pd.MultiIndex.from_arrays(
            [labels[pairs[:, 0]], labels[pairs[:, 1]]], names=["first", "second"]
        ),
        columns=["statistic", "df", "pvalue_unadjusted", "cramers_v", "method"],
    )
    frame.insert(2, "pvalue", adjust_pvalues(frame["pvalue_unadjusted"], adjust))
    return frame


def fisher_test(table: Crosstab, alternative: str, options: Options) -> Outcome:
    """Make Fisher's test, with the Freeman-Halton extension past 2 × 2."""
    check_choice("alternative", alternative, ("two-sided", "less", "greater"))
    counts = table.counts
    if alternative != "two-sided":
        table.require_fourfold("A one-sided test")
    if counts.shape == (2, 2):
        statistic, symbol = sample_odds_ratio(counts), "Odds ratio"
        pvalue = PValue(exact.fourfold_pvalue(counts, alternative), "exact")
    else:
        statistic, symbol = exact.table_probability(counts), "Probability of this table"
        pvalue = replace(options, work=THOROUGH_WORK).finite_sample_pvalue(
            lambda budget: exact.table_pvalue(counts, "probability", budget),
            lambda: simulation.random_tables(counts, "probability"),
        )
        if pvalue.source != "exact" and options.method == "auto":
            pvalue = pvalue.noting("Too many tables have these margins to enumerate them.")
    name = "Fisher's exact test"
    if alternative != "two-sided":
        name += f" of an odds ratio {alternative} than 1"
    rows, columns = map(np.count_nonzero, table.filled())
    if not (df := int((rows - 1) * (columns - 1))):
        pvalue = PValue(1.0, "exact").noting(
            "All the counts lie in one row or column, so no other table has these margins."
        )
    return Outcome(name, symbol, statistic, df, pvalue, table.notes)


def sample_odds_ratio(counts: Ints) -> float:
    """Return ad / bc for a 2 × 2 table; NaN if a row or column is empty."""
    (a, b), (c, d) = counts.tolist()
    return a * d / (b * c) if b * c else np.inf if a * d else np.nan
