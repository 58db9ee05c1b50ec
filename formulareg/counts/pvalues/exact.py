"""Exact p-values for counts, by the network algorithm (Mehta and Patel, 1983).

Each possible table is a path through a network. A stage fills one column of the table, a node
stands for the row totals that remain, and an arc is one way to fill the column. An arc's length is
its cells' share of the statistic, so the p-value is the probability of the paths that are at least
as long as the observed one.

Paths grow from both ends and are joined in the middle. Those that reach a node with equal lengths
are merged, and those that are sure to end up long enough, or too short, are settled at once. Only
positive terms are added, so tiny p-values keep their relative accuracy.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from formulareg.counts.pvalues.chisquare import bowker_terms, cell_terms, tie_threshold
from formulareg.errors import DataError
from formulareg.linalg.arrays import Floats, Ints


class OverBudgetError(Exception):
    """An enumeration would take more work than it was allowed."""


@dataclass
class Budget:
    """How many more array elements an enumeration may fill. Unlike a clock, it is repeatable."""

    remaining: float

    def spend(self, elements: float) -> None:
        """Account for work before doing it."""
        self.remaining -= elements
        if self.remaining < 0:
            raise OverBudgetError


class _Stage(NamedTuple):
    """The arcs from one layer of nodes, numbered from 0, to the next."""

    source: Ints
    target: Ints
    length: Floats
    probability: Floats  # of taking the arc, from its source


class _Paths(NamedTuple):
    """Partial paths; an infinite length marks one that is sure to reach the threshold."""

    node: Ints
    length: Floats
    probability: Floats


def table_pvalue(table: Ints, statistic: str, budget: Budget) -> float:
    """Return the chance of a statistic at shortest as large, among tables with the same margins."""
    if table.shape[0] > table.shape[1]:
        table = table.T
    table = table[np.argsort(table.sum(axis=1))][:, np.argsort(table.sum(axis=0))]
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    # Given the margins, only Pearson's statistic depends on which row a count is in. Other rows
    # are interchangeable, so their remaining totals are sorted, which merges nodes. The offset
    # keeps rows that are not interchangeable apart in that sort.
    by_row = statistic == "pearson"
    expected = np.outer(rows, columns / rows.sum()) if by_row else np.ones(table.shape)
    offset = np.searchsorted(rows, rows) * (rows.max() + 1) * by_row

    stages, nodes = [], rows[None, :]
    for total, column_expected in zip(columns, expected.T, strict=True):
        source, cells = _possible_columns(nodes, total, budget)
        before = nodes[source]
        ways = log_choose(before, cells).sum(axis=1)
        probability = np.exp(ways - log_choose(nodes[0].sum(), total))
        length = cell_terms(statistic, cells, column_expected).sum(axis=1)
        nodes, target = _distinct_rows(np.sort(before - cells + offset, axis=1) - offset)
        stages.append(_Stage(source, target, length, _rescaled(probability, source)))
    observed = cell_terms(statistic, table, expected).sum()
    return _upper_tail(stages, tie_threshold(observed), budget)


def multinomial_pvalue(counts: Ints, expected: Floats, statistic: str, budget: Budget) -> float:
    """Return the chance of a statistic at shortest as large, among samples of the same size."""
    order = np.argsort(expected)
    shares = expected[order] / np.cumsum(expected[order][::-1])[::-1]  # of what remains
    stages, nodes = [], counts.sum(keepdims=True)
    for mean, share in zip(expected[order][:-1], shares[:-1], strict=True):
        # Past this count, probabilities are too small for a float.
        most = int(mean + 40 * np.sqrt(mean) + 500)
        source, cells = _expand(np.minimum(nodes, most) + 1, budget, cost=2)
        probability = _rescaled(_binomial(cells, nodes[source], share), source)
        nodes, target = np.unique(nodes[source] - cells, return_inverse=True)
        stages.append(_Stage(source, target, cell_terms(statistic, cells, mean), probability))
    last = cell_terms(statistic, nodes, expected[order[-1]])
    stages.append(_Stage(np.arange(len(nodes)), np.zeros_like(nodes), last, np.ones(len(nodes))))
    observed = cell_terms(statistic, counts, expected).sum()
    return _upper_tail(stages, tie_threshold(observed), budget)


def symmetry_pvalue(above: Ints, totals: Ints, budget: Budget) -> float:
    """Return the tail of Bowker's statistic when each of `totals` is split by fair coins."""
    stages = []
    for total in totals:
        node, heads = _expand(np.array([total + 1]), budget, cost=2)
        length = bowker_terms(heads, total)
        stages.append(_Stage(node, node, length, _rescaled(_binomial(heads, total, 0.5), node)))
    return _upper_tail(stages, tie_threshold(bowker_terms(above, totals).sum()), budget)


def two_by_two_pvalue(table: Ints, alternative: str) -> float:
    """Return Fisher's p-value for a 2 × 2 table of any size, from ratios of successive terms."""
    (a, b), (c, d) = table.astype(float)
    mean = (a + b) * (a + c) / (a + b + c + d)
    # Further than this from the mean, probabilities are too small for a float.
    half_width = int(40 * np.sqrt(min(a + b, a + c, b + d, c + d)) + 500)
    if half_width > 5e6:
        raise DataError("These counts are too large for an exact test. Use chisq_independence.")
    centre = int(mean - a)
    shift = np.arange(max(-min(a, d), centre - half_width), min(min(b, c), centre + half_width) + 1)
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


def _possible_columns(nodes: Ints, total: int, budget: Budget) -> tuple[Ints, Ints]:
    """List every way to take `total` from each node's row totals, with the node it came from."""
    source = np.arange(len(nodes))
    left = np.full(len(nodes), total)
    cells = np.empty((len(nodes), 0), np.intp)
    for row in range(nodes.shape[1] - 1):
        least = np.maximum(left - nodes[:, row + 1 :].sum(axis=1)[source], 0)
        most = np.minimum(left, nodes[source, row])
        parent, rank = _expand(most - least + 1, budget, cost=(row + 3) / 2)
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


def _expand(sizes: Ints, budget: Budget, cost: float = 1) -> tuple[Ints, Ints]:
    """Give item i ``sizes[i]`` children. Return each child's parent, and rank among siblings."""
    budget.spend(cost * sizes.sum(dtype=float) + 500)  # the overhead of small arrays
    parent = np.repeat(np.arange(len(sizes)), sizes)
    return parent, np.arange(len(parent)) - (np.cumsum(sizes) - sizes)[parent]


def _upper_tail(stages: list[_Stage], threshold: float, budget: Budget) -> float:
    """Return the probability that a path is at least `threshold` long."""
    threshold -= sum(stage.length.min() for stage in stages)
    if threshold <= 0:
        return 1.0
    forward = [stage._replace(length=stage.length - stage.length.min()) for stage in stages]
    backward = [_Stage(s.target, s.source, s.length, s.probability) for s in reversed(forward)]
    ends = [_HalfNetwork(forward, backward, threshold), _HalfNetwork(backward, forward, threshold)]
    for _ in stages[1:]:
        cheaper = min(ends, key=lambda end: end.next_size)
        cheaper.arrive(_merged(cheaper.extend(budget), threshold))
    cheaper, other = sorted(ends, key=lambda end: end.next_size)
    head, rest = cheaper.extend(budget), other.paths  # the largest layer is never sorted

    # For each path from one end, find those from the other that take it past the threshold.
    wanted = _sort_keys(head.node, np.maximum(threshold - head.length, 0), threshold)
    first = np.searchsorted(_sort_keys(rest.node, rest.length, threshold), wanted)
    found = np.append(rest.node, -1)[first] == head.node
    return min(float(head.probability[found] @ _tail_sums(rest)[first[found]]), 1.0)


class _HalfNetwork:
    """The paths that have grown from one end of the network."""

    def __init__(self, stages: list[_Stage], opposite: list[_Stage], threshold: float) -> None:
        self.threshold = threshold
        self.ahead = list(zip(reversed(stages), _length_ranges(opposite), strict=True))
        self.arrive(_Paths(np.zeros(1, np.intp), np.zeros(1), np.ones(1)))

    def arrive(self, paths: _Paths) -> None:
        """Take these as the current paths, and count how many the next stage would make."""
        self.paths = paths
        if self.ahead:
            source = self.ahead[-1][0].source
            at_node = np.bincount(paths.node, minlength=source.max() + 1)
            self.sizes, self.starts = at_node[source], (np.cumsum(at_node) - at_node)[source]
            self.next_size = int(self.sizes.sum())

    def extend(self, budget: Budget) -> _Paths:
        """Follow every arc of the next stage, dropping the paths that are sure to fall short."""
        stage, (shortest, longest) = self.ahead.pop()
        arc, rank = _expand(self.sizes, budget)
        path = self.starts[arc] + rank
        node, length = stage.target[arc], self.paths.length[path] + stage.length[arc]
        possible = np.flatnonzero(length >= (self.threshold - longest)[node])
        node, length = node[possible], length[possible]
        probability = self.paths.probability[path[possible]] * stage.probability[arc[possible]]
        length[length >= (self.threshold - shortest)[node]] = np.inf
        return _Paths(node, length, probability)


def _merged(paths: _Paths, threshold: float) -> _Paths:
    """Sort paths by node and then by length, and add up those that agree in both."""
    keys = _sort_keys(paths.node, paths.length, threshold)
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    probability = np.add.reduceat(paths.probability[order], starts)
    return _Paths(paths.node[order[starts]], paths.length[order[starts]], probability)


def _length_ranges(stages: list[_Stage]) -> list[tuple[Floats, Floats]]:
    """Return, for the source nodes of each stage, the shortest and longest path to them."""
    ranges = [(np.zeros(1), np.zeros(1))]
    for stage in stages[:-1]:
        nodes = stage.target.max() + 1
        shortest, longest = np.full(nodes, np.inf), np.zeros(nodes)
        np.minimum.at(shortest, stage.target, ranges[-1][0][stage.source] + stage.length)
        np.maximum.at(longest, stage.target, ranges[-1][1][stage.source] + stage.length)
        ranges.append((shortest, longest))
    return ranges


def _sort_keys(node: Ints, length: Floats, threshold: float) -> Ints:
    """Pack node and length into one integer, in which lengths equal to 12 digits coincide."""
    rounded = np.rint(np.minimum(length, threshold) * (2.0**39 / threshold)).astype(np.intp)
    return (node << 40) + rounded


def _tail_sums(paths: _Paths) -> Floats:
    """Add to each path's probability those of the longer paths at its node.

    Differences of one running sum would lose small tails, so spans are doubled instead.
    """
    sums, span = paths.probability.copy(), 1
    while (same := paths.node[:-span] == paths.node[span:]).any():
        sums[:-span] += sums[span:] * same
        span *= 2
    return sums
