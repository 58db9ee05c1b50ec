"""Orthogonal polynomials of a sample, by their three-term recurrence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from formulareg.linalg.arrays import Floats

BREAKDOWN = 1e-9  # a step this small beside the first means that the distinct values have run out


class Recurrence(NamedTuple):
    """``steps[k] * q[k + 1] = (x - centre - levels[k]) * q[k] - steps[k - 1] * q[k - 1]``.

    The polynomials q have mean square 1, so the sample's mean is ``centre + levels[0]`` and its
    standard deviation ``steps[0]``.
    """

    size: float
    centre: Floats
    levels: Floats
    steps: Floats


def recurrence(x: Floats, degree: int, weights: Floats | None = None) -> Recurrence:
    """Find the recurrence up to `degree`, for a vector or for each column of a matrix."""
    size = float(len(x) if weights is None else weights.sum())

    def mean(values: Floats) -> Floats:
        return np.asarray((values.sum(axis=0) if weights is None else weights @ values) / size)

    centre = mean(x)
    x = x - centre
    levels, steps = np.zeros((degree + 1, *centre.shape)), np.zeros((degree, *centre.shape))
    levels[0] = mean(x)
    previous: Floats | float = 1.0
    following = x - levels[0]
    for k in range(degree):
        step = np.sqrt(mean(following * following))
        steps[k] = np.where(step > BREAKDOWN * steps[0], step, 0)
        current = following / np.where(steps[k] > 0, step, np.inf)
        raised = x * current
        levels[k + 1] = mean(raised * current)
        following, previous = raised - levels[k + 1] * current - steps[k] * previous, current
    return Recurrence(size, centre, levels, steps)


def merged(parts: Sequence[Recurrence]) -> Recurrence:
    """Return the recurrence of several samples together.

    The nodes and weights of a part's Gauss quadrature have every moment that matters in common
    with its sample, so they can stand in for it.
    """
    centre, nodes, weights = parts[0].centre, [], []
    for part in parts:
        values, vectors = eigh_tridiagonal(np.append(part.levels, 0), np.append(part.steps, 0))
        nodes.append(values + (part.centre - centre))
        weights.append(part.size * vectors[0] ** 2)
    whole = recurrence(np.concatenate(nodes), len(parts[0].steps), np.concatenate(weights))
    rounded = centre + whole.centre
    return whole._replace(centre=rounded, levels=whole.levels + (whole.centre - (rounded - centre)))


def polynomials(x: Floats, known: Recurrence) -> Floats:
    """Evaluate all but the constant, one to a column, scaled to unit length on their sample."""
    x = x - known.centre
    result = np.empty((len(known.steps) + 1, len(x)))
    result[0] = known.size**-0.5
    for k, step in enumerate(known.steps):
        following = (x - known.levels[k]) * result[k]
        if k:
            following -= known.steps[k - 1] * result[k - 1]
        np.divide(following, step, out=result[k + 1])
    return result[1:].T
