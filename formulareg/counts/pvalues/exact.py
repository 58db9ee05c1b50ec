"""Exact p-values for counts, by the network algorithm (Mehta and Patel, 1983).

Each possible table is a path through a layered network, and its statistic is a sum of scores along
that path. A stage fills one column of the table, and a node stands for the totals that remain.
Paths are followed from both ends and joined in the middle. Those that reach a node with equal
scores are merged, and those already bound to pass or to miss the threshold are settled at once.
Only positive terms are added, so tiny tails keep their relative accuracy.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from formulareg.counts.pvalues.chisquare import cell_scores, tie_threshold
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
    """The steps from one layer of nodes, numbered from 0, to the next."""

    source: Ints
    target: Ints
    score: Floats
    probability: Floats  # of taking the step, from its source


class _Paths(NamedTuple):
    """Partial paths; one with an infinite score is sure to pass the threshold."""

    node: Ints
    score: Floats
    probability: Floats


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
        source, cells = _possible_columns(nodes, total, budget)
        before = nodes[source]
        ways = _log_choose(before, cells).sum(axis=1)
        probability = np.exp(ways - _log_choose(nodes[0].sum(), total))
        score = cell_scores(statistic, cells, column_expected).sum(axis=1)
        nodes, target = _distinct_rows(np.sort(before - cells + kind, axis=1) - kind)
        stages.append(_Stage(source, target, score, _normalised(probability, source)))
    observed = cell_scores(statistic, table, expected).sum()
    return _upper_tail(stages, tie_threshold(observed), budget)


def multinomial_pvalue(counts: Ints, expected: Floats, statistic: str, budget: Budget) -> float:
    """Return the chance of a statistic at least as large, among samples of the same size."""
    order = np.argsort(expected)
    shares = expected[order] / np.cumsum(expected[order][::-1])[::-1]  # of what remains
    stages, nodes = [], counts.sum(keepdims=True)
    for mean, share in zip(expected[order][:-1], shares[:-1], strict=True):
        # Past this count, probabilities are too small for a float.
        most = int(mean + 40 * np.sqrt(mean) + 500)
        source, cells = _branches(np.minimum(nodes, most) + 1, budget, cost=2)
        probability = _normalised(_binomial(cells, nodes[source], share), source)
        nodes, target = np.unique(nodes[source] - cells, return_inverse=True)
        stages.append(_Stage(source, target, cell_scores(statistic, cells, mean), probability))
    last = cell_scores(statistic, nodes, expected[order[-1]])
    stages.append(_Stage(np.arange(len(nodes)), np.zeros_like(nodes), last, np.ones(len(nodes))))
    observed = cell_scores(statistic, counts, expected).sum()
    return _upper_tail(stages, tie_threshold(observed), budget)


def symmetry_pvalue(above: Ints, totals: Ints, budget: Budget) -> float:
    """Return the tail of Bowker's statistic when each of `totals` is split by fair coins."""
    stages = []
    for total in totals:
        node, heads = _branches(np.array([total + 1]), budget, cost=2)
        score = (2.0 * heads - total) ** 2 / total
        stages.append(_Stage(node, node, score, _normalised(_binomial(heads, total, 0.5), node)))
    return _upper_tail(stages, tie_threshold(((2.0 * above - totals) ** 2 / totals).sum()), budget)


def fourfold_pvalue(table: Ints, alternative: str) -> float:
    """Return Fisher's p-value for a 2 × 2 table of any size, from ratios of successive terms."""
    (a, b), (c, d) = table.astype(float)
    mean = (a + b) * (a + c) / (a + b + c + d)
    half_width = int(
        40 * np.sqrt(min(a + b, a + c, b + d, c + d)) + 500
    )  # beyond this, terms underflow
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
        parent, rank = _branches(most - least + 1, budget, cost=(row + 3) / 2)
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


def _branches(sizes: Ints, budget: Budget, cost: float = 1) -> tuple[Ints, Ints]:
    """Give item i ``sizes[i]`` children. Return each child's parent, and rank among siblings."""
    budget.spend(cost * sizes.sum(dtype=float) + 500)  # the overhead of small arrays
    parent = np.repeat(np.arange(len(sizes)), sizes)
    return parent, np.arange(len(parent)) - (np.cumsum(sizes) - sizes)[parent]


def _upper_tail(stages: list[_Stage], threshold: float, budget: Budget) -> float:
    """Return the probability that the scores along a path sum to `threshold` or more."""
    threshold -= sum(stage.score.min() for stage in stages)
    if threshold <= 0:
        return 1.0
    forward = [stage._replace(score=stage.score - stage.score.min()) for stage in stages]
    backward = [_Stage(s.target, s.source, s.score, s.probability) for s in reversed(forward)]
    ends = [_Frontier(forward, backward, threshold), _Frontier(backward, forward, threshold)]
    for _ in stages[1:]:
        cheaper = min(ends, key=lambda end: end.next_size)
        cheaper.arrive(_merged(cheaper.extend(budget), threshold))
    cheaper, other = sorted(ends, key=lambda end: end.next_size)
    head, rest = cheaper.extend(budget), other.paths  # the largest layer is never sorted

    # For each path from one end, find those from the other that take it past the threshold.
    wanted = _sort_keys(head.node, np.maximum(threshold - head.score, 0), threshold)
    first = np.searchsorted(_sort_keys(rest.node, rest.score, threshold), wanted)
    found = np.append(rest.node, -1)[first] == head.node
    return min(float(head.probability[found] @ _tail_sums(rest)[first[found]]), 1.0)


class _Frontier:
    """The paths that have grown from one end of the network."""

    def __init__(self, stages: list[_Stage], opposite: list[_Stage], threshold: float) -> None:
        self.threshold = threshold
        self.ahead = list(zip(reversed(stages), _score_ranges(opposite), strict=True))
        self.arrive(_Paths(np.zeros(1, np.intp), np.zeros(1), np.ones(1)))

    def arrive(self, paths: _Paths) -> None:
        self.paths = paths
        if self.ahead:
            source = self.ahead[-1][0].source
            at_node = np.bincount(paths.node, minlength=source.max() + 1)
            self.sizes, self.starts = at_node[source], (np.cumsum(at_node) - at_node)[source]
            self.next_size = int(self.sizes.sum())

    def extend(self, budget: Budget) -> _Paths:
        stage, (least, most) = self.ahead.pop()
        step, rank = _branches(self.sizes, budget)
        path = self.starts[step] + rank
        node, score = stage.target[step], self.paths.score[path] + stage.score[step]
        alive = np.flatnonzero(score >= (self.threshold - most)[node])
        node, score = node[alive], score[alive]
        probability = self.paths.probability[path[alive]] * stage.probability[step[alive]]
        score[score >= (self.threshold - least)[node]] = np.inf
        return _Paths(node, score, probability)


def _merged(paths: _Paths, threshold: float) -> _Paths:
    """Sort paths by node and then by score, and add up those that agree in both."""
    keys = _sort_keys(paths.node, paths.score, threshold)
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    probability = np.add.reduceat(paths.probability[order], starts)
    return _Paths(paths.node[order[starts]], paths.score[order[starts]], probability)


def _score_ranges(stages: list[_Stage]) -> list[tuple[Floats, Floats]]:
    """Return, for the source nodes of each stage, the least and most score on the way there."""
    ranges = [(np.zeros(1), np.zeros(1))]
    for stage in stages[:-1]:
        nodes = stage.target.max() + 1
        least, most = np.full(nodes, np.inf), np.zeros(nodes)
        np.minimum.at(least, stage.target, ranges[-1][0][stage.source] + stage.score)
        np.maximum.at(most, stage.target, ranges[-1][1][stage.source] + stage.score)
        ranges.append((least, most))
    return ranges


def _sort_keys(node: Ints, score: Floats, threshold: float) -> Ints:
    """Pack node and score into one integer, in which scores equal to 12 digits coincide."""
    grade = np.rint(np.minimum(score, threshold) * (2.0**39 / threshold)).astype(np.intp)
    return (node << 40) + grade


def _tail_sums(paths: _Paths) -> Floats:
    """Add to each path's probability those of the higher-scoring paths at its node.

    Differences of one running sum would lose small tails, so spans are doubled instead.
    """
    sums, span = paths.probability.copy(), 1
    while (same := paths.node[:-span] == paths.node[span:]).any():
        sums[:-span] += sums[span:] * same
        span *= 2
    return sums
