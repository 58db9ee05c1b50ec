"""Exact p-values for counts: each null distribution laid out as a network."""

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from formulareg.counts.chisquare import cell_scores, tie_threshold
from formulareg.counts.network import Budget, Stage, fan_out, upper_tail
from formulareg.errors import DataError
from formulareg.linalg.arrays import Floats, Ints


def table_pvalue(table: Ints, statistic: str, budget: Budget) -> float:
    """Return the chance of a statistic at least as large, among tables with the same margins."""
    if table.shape[0] > table.shape[1]:
        table = table.T
    table = table[np.argsort(table.sum(axis=1))][:, np.argsort(table.sum(axis=0))]
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    # Given the margins, only Pearson's statistic depends on which row a count is in. Rows that
    # score alike are interchangeable, so their remaining totals are kept in sorted order.
    by_row = statistic == "pearson"
    expected = np.outer(rows, columns / rows.sum()) if by_row else np.ones(table.shape)
    kind = np.searchsorted(rows, rows) * (rows.max() + 1) * by_row

    stages, nodes = [], rows[None, :]
    for total, column_expected in zip(columns, expected.T, strict=True):
        source, cells = _fillings(nodes, total, budget)
        before = nodes[source]
        ways = _log_choose(before, cells).sum(axis=1)
        probability = np.exp(ways - _log_choose(nodes[0].sum(), total))
        score = cell_scores(statistic, cells, column_expected).sum(axis=1)
        nodes, target = _distinct_rows(np.sort(before - cells + kind, axis=1) - kind)
        stages.append(Stage(source, target, score, _normalised(probability, source)))
    observed = cell_scores(statistic, table, expected).sum()
    return upper_tail(stages, tie_threshold(observed), budget)


def table_probability(table: Ints) -> float:
    """Return the probability of a table under independence, given its margins."""
    margins = np.concatenate([table.sum(axis=0), table.sum(axis=1)])
    ways = gammaln(margins + 1.0).sum() - gammaln(table + 1.0).sum() - gammaln(table.sum() + 1.0)
    return float(np.exp(ways))


def multinomial_pvalue(counts: Ints, expected: Floats, statistic: str, budget: Budget) -> float:
    """Return the chance of a statistic at least as large, among samples of the same size."""
    order = np.argsort(expected)
    shares = expected[order] / np.cumsum(expected[order][::-1])[::-1]  # of what remains
    stages, nodes = [], counts.sum(keepdims=True)
    for mean, share in zip(expected[order][:-1], shares[:-1], strict=True):
        # Past this count, probabilities are too small for a float.
        most = int(mean + 40 * np.sqrt(mean) + 500)
        source, cells = fan_out(np.minimum(nodes, most) + 1, budget, cost=2)
        probability = _normalised(_binomial(cells, nodes[source], share), source)
        nodes, target = np.unique(nodes[source] - cells, return_inverse=True)
        stages.append(Stage(source, target, cell_scores(statistic, cells, mean), probability))
    last = cell_scores(statistic, nodes, expected[order[-1]])
    stages.append(Stage(np.arange(len(nodes)), np.zeros_like(nodes), last, np.ones(len(nodes))))
    observed = cell_scores(statistic, counts, expected).sum()
    return upper_tail(stages, tie_threshold(observed), budget)


def symmetry_pvalue(above: Ints, totals: Ints, budget: Budget) -> float:
    """Return the tail of Bowker's statistic when each of `totals` is split by fair coins."""
    stages = []
    for total in totals:
        node, heads = fan_out(np.array([total + 1]), budget, cost=2)
        score = (2.0 * heads - total) ** 2 / total
        stages.append(Stage(node, node, score, _normalised(_binomial(heads, total, 0.5), node)))
    return upper_tail(stages, tie_threshold(((2.0 * above - totals) ** 2 / totals).sum()), budget)


def fourfold_pvalue(table: Ints, alternative: str) -> float:
    """Return Fisher's p-value for a 2 × 2 table of any size, from ratios of successive terms."""
    (a, b), (c, d) = table.astype(float)
    mean = (a + b) * (a + c) / (a + b + c + d)
    reach = int(40 * np.sqrt(min(a + b, a + c, b + d, c + d)) + 500)  # as far as floats reach
    if reach > 5e6:
        raise DataError("These counts are too large for an exact test. Use chisq_independence.")
    centre = int(mean - a)
    shift = np.arange(max(-min(a, d), centre - reach), min(min(b, c), centre + reach) + 1)
    step = shift[:-1]
    log_ratio = np.log((b - step) * (c - step) / ((a + step + 1) * (d + step + 1)))
    mode = np.count_nonzero(log_ratio > 0)
    below, above = -np.cumsum(log_ratio[:mode][::-1])[::-1], np.cumsum(log_ratio[mode:])
    log_weight = np.concatenate([below, [0.0], above])
    if alternative == "two-sided":
        extreme = -log_weight >= tie_threshold(-log_weight[shift == 0].max(initial=-1e4))
    else:
        extreme = shift >= 0 if alternative == "greater" else shift <= 0
    weight = np.exp(log_weight)
    return min(float(weight[extreme].sum() / weight.sum()), 1.0)


def _fillings(nodes: Ints, total: int, budget: Budget) -> tuple[Ints, Ints]:
    """List every way to take `total` from each node's row totals, with the node it came from."""
    source = np.arange(len(nodes))
    left = np.full(len(nodes), total)
    cells = np.empty((len(nodes), 0), np.intp)
    for row in range(nodes.shape[1] - 1):
        least = np.maximum(left - nodes[:, row + 1 :].sum(axis=1)[source], 0)
        most = np.minimum(left, nodes[source, row])
        parent, rank = fan_out(most - least + 1, budget, cost=(row + 3) / 2)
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


def _normalised(probability: Floats, source: Ints) -> Floats:
    """Remove the rounding error that the steps from one node share."""
    return probability / np.bincount(source, probability)[source]


def _log_choose(n: Ints | int, k: Ints | int) -> Floats:
    return np.asarray(gammaln(n + 1.0) - gammaln(k + 1.0) - gammaln(n - k + 1.0))


def _binomial(k: Ints, n: Ints | int, p: float) -> Floats:
    return np.exp(_log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p))
