"""Summaries of tests on counts."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from formulareg.counts.bins import brief
from formulareg.counts.crosstab import Crosstab
from formulareg.counts.goodness import Goodness
from formulareg.counts.independence import Independence, cramers_v, expected_counts, residuals
from formulareg.counts.outcome import Outcome
from formulareg.counts.ratios import comparison
from formulareg.counts.stratified import Stratified
from formulareg.counts.trend import Trend
from formulareg.errors import listing
from formulareg.linalg.arrays import Floats, Ints
from formulareg.render import Summary, Table, format_label, format_number, format_pvalue

_NOTABLE_RESIDUAL = 2
_MOST_CELLS = 6
_MOST_BINS = 60  # past this, a screen shows only the head of the table


def independence_summary(test: Independence, contributions: Floats) -> Summary:
    """Report a test of independence, with the cells that depart from it most."""
    table = test.table
    expected, adjusted = expected_counts(table.counts), residuals(table.counts, adjusted=True)
    tables = [
        _observed(table),
        Table(
            table.frame(expected), title="Expected", decimals=_places(expected), source="expected"
        ),
    ]
    if len(cells := _largest(adjusted.ravel())) and table.counts.size > 4:
        place = np.unravel_index(cells, table.counts.shape)
        index = pd.MultiIndex.from_arrays(
            [table.rows.to_flat_index()[place[0]], table.columns.to_flat_index()[place[1]]],
            names=[_axis_name(table.rows, "row"), _axis_name(table.columns, "column")],
        )
        columns = [x[place] for x in (table.counts, expected, adjusted, contributions)]
        title = "Cells furthest from independence (adjusted residuals)"
        tables.append(_cell_table(index, columns, test.outcome, title))
    facts = {"n": int(table.counts.sum()), "Cramér's V": cramers_v(table.counts)}
    return _summary(test.outcome, facts, tables)


def goodness_summary(test: Goodness, cohens_w: float) -> Summary:
    """Report a goodness-of-fit test, bin by bin."""
    facts: dict[str, object] = {"n": int(test.counts.sum()), "Cohen's w": cohens_w}
    facts["Against"] = test.hypothesis
    for name, value in test.params.items():
        estimated = name in test.estimated
        facts[name] = (
            f"{format_number(value, digits=6)} (estimated)" if estimated else f"{value:.9g}"
        )

    labels = brief_labels(test.labels)
    columns: list[Ints | Floats] = [test.counts, test.expected, test.residuals, test.contributions]
    tables = [_cell_table(labels, columns, test.outcome)]
    if len(labels) > _MOST_BINS and len(cells := _largest(test.residuals)):
        title = "Bins furthest from expectation"
        tables.append(_cell_table(labels[cells], [x[cells] for x in columns], test.outcome, title))
    return _summary(test.outcome, facts, tables)


def brief_labels(labels: pd.Index) -> pd.Index:
    """Return the labels of bins, with long interval ends rounded for display."""
    if not isinstance(labels, pd.IntervalIndex):
        return labels
    return pd.Index([brief(label) for label in labels], name=labels.name)


def fisher_summary(outcome: Outcome, table: Crosstab) -> Summary:
    """Report Fisher's test, whose statistic has no χ² tail."""
    facts: dict[str, object] = {outcome.symbol: outcome.statistic}
    if table.counts.shape == (2, 2):
        facts["Compares"] = comparison(table, "odds")
    facts["p-value"] = f"{format_pvalue(outcome.pvalue.value)} ({_source(outcome)})"
    facts["n"] = int(table.counts.sum())
    notes = [*outcome.notes, *outcome.pvalue.notes]
    return Summary(outcome.name, facts=facts, tables=[_observed(table)], notes=notes)


def symmetry_summary(outcome: Outcome, table: Crosstab) -> Summary:
    """Report McNemar's or Bowker's test."""
    n = int(table.counts.sum())
    facts = {"Pairs": n, "Pairs that differ": n - int(table.counts.trace())}
    return _summary(outcome, facts, [_observed(table)])


def trend_summary(trend: Trend) -> Summary:
    """Report a trend test, with the order and scores that it took the levels in."""
    table = trend.table
    facts: dict[str, object] = {"n": int(table.counts.sum()), "Correlation": trend.correlation}
    axes = ("Row", table.rows, trend.row_scores), ("Column", table.columns, trend.column_scores)
    for noun, labels, scores in axes:
        pairs = [f"{format_label(x)} ({score:g})" for x, score in zip(labels, scores, strict=True)]
        facts[f"{noun} order"] = listing(pairs, most=12, quote=False)
    return _summary(trend.outcome, facts, [_observed(table)])


def stratified_summary(test: Stratified, ratio: pd.DataFrame | None) -> Summary:
    """Report a Cochran-Mantel-Haenszel test, with the common odds ratio if there is one."""
    facts: dict[str, object] = {"n": int(test.layers.sum()), "Strata": len(test.layers)}
    if ratio is not None:
        estimate, lower, upper = map(format_number, ratio.iloc[0][["estimate", "lower", "upper"]])
        facts["Common odds ratio"] = f"{estimate} (95% interval {lower} to {upper})"
        facts["Compares"] = ratio.index[0]
    return _summary(test.outcome, facts, [_observed(test.table, "Observed, all strata together")])


def _summary(outcome: Outcome, facts: Mapping[str, object], tables: Iterable[Table]) -> Summary:
    pvalues = outcome.pvalue.value, outcome.pvalue_chi2
    ours, textbook = map(format_pvalue, pvalues)
    if ours == textbook and pvalues[0] != pvalues[1] and pvalues[1] > 1e-300:
        ours, textbook = (format_number(pvalue, digits=5) for pvalue in pvalues)
    head: dict[str, object] = {outcome.symbol: outcome.statistic, "df": outcome.df}
    head["p-value"] = f"{ours} ({_source(outcome)})"
    if ours != textbook:
        head["Textbook p-value"] = f"{textbook} (chi-square tail)"
    notes = [*outcome.notes, *outcome.pvalue.notes]
    return Summary(outcome.name, facts={**head, **facts}, tables=tables, notes=notes)


def _source(outcome: Outcome) -> str:
    error = outcome.pvalue.standard_error
    return outcome.pvalue.source + (f", standard error {error:.2g}" if error else "")


def _observed(table: Crosstab, title: str = "Observed") -> Table:
    return Table(table.frame(table.counts), title=title, source="observed")


def _cell_table(
    index: pd.Index, columns: Sequence[Ints | Floats], outcome: Outcome, title: str = ""
) -> Table:
    names = "observed", "expected", "residual", f"adds to {outcome.symbol}"
    frame = pd.DataFrame(dict(zip(names, columns, strict=True)), index)
    decimals = dict(zip(names[1:], (_places(columns[1]), 2, 2), strict=True))
    return Table(frame, title=title, decimals=decimals, source="observed, expected")


def _places(expected: Ints | Floats) -> int:
    """Choose enough decimals that no expected count reads as zero."""
    return int(np.clip(np.ceil(1 - np.log10(expected.min())), 2, 6))


def _largest(resid: Floats) -> Ints:
    notable = np.flatnonzero(np.abs(resid) >= _NOTABLE_RESIDUAL)
    return notable[np.argsort(-np.abs(resid[notable]).round(9), kind="stable")[:_MOST_CELLS]]


def _axis_name(labels: pd.Index, default: str) -> str:
    return ", ".join(format_label(name) for name in labels.names if name is not None) or default
