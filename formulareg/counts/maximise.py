"""Newton's method for a smooth log-likelihood of a few parameters, with no derivatives given."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from formulareg.linalg.arrays import Floats

_PROBE = 1e-4  # the step of finite differences, in units where the curvature is 1
_ROUNDS = 100


def maximise(objective: Callable[[Floats], Floats], start: Floats, units: Floats) -> Floats | None:
    """Return the point where a mean log-likelihood is greatest, or None if none is found.

    `objective` takes points as rows, so that one pass over the data serves a whole round. `units`
    are rough scales of the coordinates. Each round rescales the axes by the curvature it found,
    which keeps the differences accurate however the parameters are scaled or correlated.
    """
    size = len(start)
    axes = np.eye(size)
    pairs = list(combinations(range(size), 2))
    directions = np.array([*axes, *(axes[i] + axes[j] for i, j in pairs)])
    stencil = _PROBE * np.vstack([np.zeros(size), directions, -directions])

    point, basis = start, np.diag(units)
    best_point, best, step = start, -np.inf, np.zeros(size)
    for _ in range(_ROUNDS):
        values = objective(point + stencil @ basis.T)
        if not (np.isfinite(values).all() and values[0] >= best):
            if best == -np.inf:
                return None
            if values[0] >= best:  # the probes, not the point, left the parameter space
                basis = basis / 10
            elif np.isfinite(values[0]) and best - values[0] < 1e-13:  # rounding noise
                return best_point
            step = step / 4
            point = best_point + step
            continue
        gain, best, best_point = values[0] - best, values[0], point
        ahead, behind = np.split(values[1:] - values[0], 2)
        gradient = (ahead - behind)[:size] / (2 * _PROBE)
        bends = -(ahead + behind) / _PROBE**2
        curvature = np.diag(bends[:size])
        for (i, j), bend in zip(pairs, bends[size:], strict=True):
            curvature[i, j] = curvature[j, i] = (bend - bends[i] - bends[j]) / 2

        # Absolute eigenvalues turn a saddle into an ascent; the floor keeps a flat ridge finite.
        eigenvalues, vectors = np.linalg.eigh(curvature)
        whitening = vectors / np.sqrt(np.maximum(np.abs(eigenvalues), 1e-3))
        basis, move = basis @ whitening, whitening.T @ gradient
        step = basis @ move
        step /= max(1.0, np.abs(step / np.maximum(units, np.abs(point - start))).max() / 2)
        point = point + step
        if move @ move < 1e-12:
            return np.asarray(point)
        if gain < 1e-11:  # a limit that is only approached, such as a t with infinite df
            return best_point
    return None
