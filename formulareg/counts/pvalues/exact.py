"""Exact p-values for counts: the network of each test's possible outcomes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, xlog1py, xlogy

from formulareg.counts.pvalues.chisquare import bowker_terms, cell_terms, tie_threshold
from formulareg.counts.pvalues.network import Budget, Stage, expand, upper_tail
from formulareg.linalg.arrays import Floats, Ints


def table_pvalue(table: Ints, statistic: str, budget: Budget) -> float:
    """Return the chance of a statistic at shortest as large, among tables with the same margins."""
    table = _in_network_order(table, table)
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    # Given the margins, only Pearson's statistic depends on which row a count is in.
    by_row = statistic == "pearson"
    expected = np.outer(rows, columns / rows.sum()) if by_row else np.ones(table.shape)
    stages = _table_stages(
        table,
        lambda cells, j: cell_terms(statistic, cells, expected[:, j]).sum(axis=1),
        np.searchsorted(rows, rows) * by_row,
        budget,
    )
    observed = cell_terms(statistic, table, expected).sum()
    return upper_tail(stages, tie_threshold(observed), budget)


def trend_pvalue(table: Ints, products: Floats, budget: Budget) -> float:
    """Return the chance, given the margins, that Σ counts × `products` is as far from zero."""
    table, products = _in_network_order(table, table), _in_network_order(products, table)
    threshold = tie_threshold(abs((table * products).sum()))
    if threshold <= 0:
        return 1.0
    stages = _table_stages(
        table, lambda cells, j: cells @ products[:, j], np.arange(len(table)), budget
    )
    negated = [stage._replace(length=-stage.length) for stage in stages]
    return min(sum(upper_tail(side, threshold, budget) for side in (stages, negated)), 1.0)


def is_far_too_large(table: Ints, work: float) -> bool:
    """Tell, without trying, whether enumerating a table would take many times `work`.

    The paths through half of the columns that are less extreme than the data can be neither
    dropped nor settled. There are about as many as the volume of their ellipsoid.
    """
    table = _in_network_order(table, table)
    columns = table.sum(axis=0)
    expected = np.outer(table.sum(axis=1), columns / columns.sum())
    half = len(columns) // 2
    df = (len(table) - 1) * half
    radius_squared = min(((table - expected) ** 2 / expected).sum(), 2 * df)
    log_ball = xlogy(df / 2, np.pi * radius_squared) - gammaln(df / 2 + 1)
    log_axes = (np.log(expected[:, :half]).sum() - np.log(columns[:half]).sum()) / 2
    # Paths merge when they differ only by the order of rows, or of columns with equal totals.
    ties = np.append(np.unique(columns[:half], return_counts=True)[1], len(table))
    return bool(log_ball + log_axes - gammaln(ties + 1).sum() > np.log(5 * work))


def _in_network_order(cells: NDArray[Any], table: Ints) -> NDArray[Any]:
    """Arrange cells so that the table has fewer rows than columns, and rising totals."""
    if table.shape[0] > table.shape[1]:
        cells, table = cells.T, table.T
    return cells[np.argsort(table.sum(axis=1))][:, np.argsort(table.sum(axis=0))]


def _table_stages(
    table: Ints, length_of: Callable[[Ints, int], Floats], kinds: Ints, budget: Budget
) -> list[Stage]:
    """Build the network of the tables with these margins. `length_of` measures column j's arcs.

    Rows of one kind are interchangeable, so their remaining totals are sorted, which merges nodes.
    """
    rows = table.sum(axis=1)
    offset = kinds * (rows.max() + 1)  # keeps the kinds apart in that sort
    stages, nodes = [], rows[None, :]
    for j, total in enumerate(table.sum(axis=0)):
        source, cells = _possible_columns(nodes, total, budget)
        before = nodes[source]
        ways = log_choose(before, cells).sum(axis=1)
        probability = np.exp(ways - log_choose(nodes[0].sum(), total))
        nodes, target = _distinct_rows(np.sort(before - cells + offset, axis=1) - offset)
        stages.append(Stage(source, target, length_of(cells, j), _rescaled(probability, source)))
    return stages


def multinomial_pvalue(counts: Ints, expected: Floats, statistic: str, budget: Budget) -> float:
    """Return the chance of a statistic at shortest as large, among samples of the same size."""
    order = np.argsort(expected)
    shares = expected[order] / np.cumsum(expected[order][::-1])[::-1]  # of what remains
    stages, nodes = [], counts.sum(keepdims=True)
    for mean, share in zip(expected[order][:-1], shares[:-1], strict=True):
        # Past this count, probabilities are too small for a float.
        most = int(mean + 40 * np.sqrt(mean) + 500)
        source, cells = expand(np.minimum(nodes, most) + 1, budget, cost=2)
        probability = _rescaled(_binomial(cells, nodes[source], share), source)
        nodes, target = np.unique(nodes[source] - cells, return_inverse=True)
        stages.append(Stage(source, target, cell_terms(statistic, cells, mean), probability))
    last = cell_terms(statistic, nodes, expected[order[-1]])
    stages.append(Stage(np.arange(len(nodes)), np.zeros_like(nodes), last, np.ones(len(nodes))))
    observed = cell_terms(statistic, counts, expected).sum()
    return upper_tail(stages, tie_threshold(observed), budget)


def symmetry_pvalue(above: Ints, totals: Ints, budget: Budget) -> float:
    """Return the tail of Bowker's statistic when each of `totals` is split by fair coins."""
    stages = []
    for total in totals:
        node, heads = expand(np.array([total + 1]), budget, cost=2)
        length = bowker_terms(heads, total)
        stages.append(Stage(node, node, length, _rescaled(_binomial(heads, total, 0.5), node)))
    return upper_tail(stages, tie_threshold(bowker_terms(above, totals).sum()), budget)


def _possible_columns(nodes: Ints, total: int, budget: Budget) -> tuple[Ints, Ints]:
    """List every way to take `total` from each node's row totals, with the node it came from."""
    source = np.arange(len(nodes))
    left = np.full(len(nodes), total)
    cells = np.empty((len(nodes), 0), np.intp)
    for row in range(nodes.shape[1] - 1):
        least = np.maximum(left - nodes[:, row + 1 :].sum(axis=1)[source], 0)
        most = np.minimum(left, nodes[source, row])
        parent, rank = expand(most - least + 1, budget, cost=(row + 3) / 2)
        taken = least[parent] + rank
        source, left = source[parent], left[parent] - taken
        cells = np.column_stack([cells[parent], taken])
    return source, np.column_stack([cells, left])


def _distinct_rows(rows: Ints) -> tuple[Ints, Ints]:
    """Return the distinct rows and each row's place among them; faster than NumPy's by axis."""
    key = np.zeros(len(rows), np.intp)
    for column in rows.T[:-1]:  # the rows have equal sums, which settles the last column
        spread = column - column.min()
        if (int(key.max()) + 1) * (int(spread.max()) + 1) > 2**62:
            key = np.unique(key, return_inverse=True)[1]
        key = key * (spread.max() + 1) + spread
    _, first, place = np.unique(key, return_index=True, return_inverse=True)
    return rows[first], place


def _rescaled(probability: Floats, source: Ints) -> Floats:
    """Remove the rounding error that the arcs from one node share, so that they sum to 1."""
    return probability / np.bincount(source, probability)[source]


def log_choose(n: Ints | int, k: Ints | int) -> Floats:
    """Return the logarithm of a binomial coefficient."""
    return np.asarray(gammaln(n + 1.0) - gammaln(k + 1.0) - gammaln(n - k + 1.0))


def _binomial(k: Ints, n: Ints | int, p: float) -> Floats:
    return np.exp(log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p))
