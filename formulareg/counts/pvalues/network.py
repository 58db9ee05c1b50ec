"""The network algorithm for exact p-values (Mehta and Patel, 1983).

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


class Stage(NamedTuple):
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


def expand(sizes: Ints, budget: Budget, cost: float = 1) -> tuple[Ints, Ints]:
    """Give item i ``sizes[i]`` children. Return each child's parent, and rank among siblings."""
    budget.spend(cost * sizes.sum(dtype=float) + 500)  # the overhead of small arrays
    parent = np.repeat(np.arange(len(sizes)), sizes)
    return parent, np.arange(len(parent)) - (np.cumsum(sizes) - sizes)[parent]


def upper_tail(stages: list[Stage], threshold: float, budget: Budget) -> float:
    """Return the probability that a path is at least `threshold` long."""
    threshold -= sum(stage.length.min() for stage in stages)
    if threshold <= 0:
        return 1.0
    forward = [stage._replace(length=stage.length - stage.length.min()) for stage in stages]
    backward = [Stage(s.target, s.source, s.length, s.probability) for s in reversed(forward)]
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

    def __init__(self, stages: list[Stage], opposite: list[Stage], threshold: float) -> None:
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
        arc, rank = expand(self.sizes, budget)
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


def _length_ranges(stages: list[Stage]) -> list[tuple[Floats, Floats]]:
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
