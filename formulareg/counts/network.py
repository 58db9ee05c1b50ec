"""The tail of a score that adds up along a random path through a layered network.

Exact tests on counts are of this form: a stage fills one column of a table, and a node stands for
the totals that remain. Paths are followed from both ends and joined in the middle. Those that
reach a node with equal scores are merged, and those already bound to pass or to miss the threshold
are settled at once. Only positive terms are added, so tiny tails keep their relative accuracy.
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


def fan_out(sizes: Ints, budget: Budget, cost: float = 1) -> tuple[Ints, Ints]:
    """Give item i ``sizes[i]`` children. Return each child's parent, and rank among siblings."""
    budget.spend(cost * sizes.sum(dtype=float) + 500)  # the overhead of small arrays
    parent = np.repeat(np.arange(len(sizes)), sizes)
    return parent, np.arange(len(parent)) - (np.cumsum(sizes) - sizes)[parent]


def upper_tail(stages: list[Stage], threshold: float, budget: Budget) -> float:
    """Return the probability that the scores along a path sum to `threshold` or more."""
    threshold -= sum(stage.score.min() for stage in stages)
    if threshold <= 0:
        return 1.0
    forward = [stage._replace(score=stage.score - stage.score.min()) for stage in stages]
    backward = [Stage(s.target, s.source, s.score, s.probability) for s in reversed(forward)]
    ends = [_End(forward, backward, threshold), _End(backward, forward, threshold)]
    for _ in stages[1:]:
        cheaper = min(ends, key=lambda end: end.next_size)
        cheaper.arrive(_merged(cheaper.extend(budget), threshold))
    cheaper, other = sorted(ends, key=lambda end: end.next_size)
    head, rest = cheaper.extend(budget), other.paths  # the largest layer is never sorted

    # For each head, the rests at its node that carry it past the threshold.
    wanted = _sort_keys(head.node, np.maximum(threshold - head.score, 0), threshold)
    first = np.searchsorted(_sort_keys(rest.node, rest.score, threshold), wanted)
    found = np.append(rest.node, -1)[first] == head.node
    return min(float(head.probability[found] @ _tail_sums(rest)[first[found]]), 1.0)


class _End:
    """The paths that have grown from one end of the network."""

    def __init__(self, stages: list[Stage], opposite: list[Stage], threshold: float) -> None:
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
        step, rank = fan_out(self.sizes, budget)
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


def _score_ranges(stages: list[Stage]) -> list[tuple[Floats, Floats]]:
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
