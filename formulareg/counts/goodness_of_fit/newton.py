"""Maximum likelihood by Newton's method, for parameters that have no direct estimate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy import special

from formulareg.counts.goodness_of_fit.distributions import Distribution
from formulareg.counts.goodness_of_fit.observations import Observations
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Floats

_TRIAL_SHAPES = (-0.1, 0.5, 1.5, 5.5, 30.5)
_DIFFERENCE_STEP = 1e-4  # the step of finite differences, in units where the curvature is 1
_ROUNDS = 100


def starting_values(
    dist: Distribution, sample: Observations, log_likelihood: Callable[[Distribution], Floats]
) -> Distribution:
    """Return a place to start: the likeliest of some trial shapes, each matched to the data."""
    deviation = math.sqrt(sample.squares / sample.n)
    mean = sample.mean - dist.params.get("loc", 0.0)
    shapes = [name for name in dist.free if name not in ("loc", "scale")]
    narrowing = (1, 0.1, 0.001) if "scale" in dist.free else (1,)  # for heavy tails
    grid = np.array([*product(*[_TRIAL_SHAPES] * len(shapes), narrowing)], dtype=float)
    trials = dist.at(**{name: grid[:, [i]] for i, name in enumerate(shapes)})
    with np.errstate(all="ignore"):
        if "scale" in dist.free or "loc" in dist.free:
            standard = trials.at(loc=0.0, scale=1.0).quantiles(np.array([0.16, 0.5, 0.84]))
            low, median, high = np.split(np.atleast_2d(standard), 3, axis=1)
            centred = "loc" in dist.free or np.isinf(dist.family.a)
            if "scale" in dist.free:
                scale = 2 * deviation / (high - low) if centred else mean / median
                trials = trials.at(scale=scale * grid[:, [-1]])
            if "loc" in dist.free:
                trials = trials.at(loc=sample.mean - trials.params["scale"] * median)
        scores = np.nan_to_num(log_likelihood(trials), nan=-np.inf, neginf=-np.inf)
    if not np.isfinite(scores.max()):
        raise no_fit(dist)
    best = int(np.argmax(scores))
    values = {name: np.broadcast_to(trials.params[name], (len(grid), 1)) for name in dist.free}
    return dist.at(**{name: float(column[best, 0]) for name, column in values.items()})


@dataclass(frozen=True, eq=False)
class Unbounded:
    """The free parameters on an unbounded scale (log, logit or as they are), with rough units."""

    dist: Distribution
    inverses: list[Callable[[Floats], Floats]]
    point: Floats
    units: Floats

    def at(self, points: Floats) -> Distribution:
        """Return the distribution at several points, one to a row."""
        columns = zip(self.dist.free, self.inverses, points.T, strict=True)
        return self.dist.at(**{name: inverse(x)[:, None] for name, inverse, x in columns})


def unbounded(dist: Distribution) -> Unbounded:
    """Choose a scale for each free parameter on which any value is allowed."""
    low, median, high = dist.quantiles(np.array([0.16, 0.5, 0.84]))
    spread = max((high - low) / 2, float(dist.discrete))
    narrowness = spread / max(abs(median - dist.params.get("loc", 0.0)), spread)
    axes: list[tuple[Callable[[Floats], Floats], float, float]] = []
    for name in dist.free:
        value = dist.params[name]

        def allows(trial: float, name: str = name) -> bool:
            return not math.isnan(dist.at(**{name: trial}).support()[0])

        # A shape's range is found by trying values outside (0, 1).
        if name == "loc" or (name != "scale" and allows(-0.5)):
            axes.append((np.asarray, value, spread if name == "loc" else 1.0))
        elif name == "scale" or (value >= 1 and name != "p") or allows(1.5):
            unit = narrowness if name in ("scale", "mu") else 1.0
            axes.append((np.exp, math.log(max(value, 1e-300)), unit))
        else:
            axes.append((special.expit, special.logit(value), narrowness))
    inverses, point, units = zip(*axes, strict=True)
    return Unbounded(dist, list(inverses), np.array(point), np.array(units))


def maximise(start: Distribution, log_likelihood: Callable[[Distribution], Floats]) -> Distribution:
    """Return the maximum likelihood fit, searching from `start`."""
    with np.errstate(all="ignore"):
        axes = unbounded(start)
        best = _newton(lambda points: log_likelihood(axes.at(points)), axes.point, axes.units)
    if best is None:
        raise no_fit(start)
    fitted = axes.at(best[None, :]).params
    return start.at(**{name: fitted[name].item() for name in start.free})


def no_fit(dist: Distribution) -> DataError:
    """Return the refusal of data that the distribution cannot be fitted to."""
    return DataError(
        f"No {dist.name} distribution could be fitted to these data. Check that it can give "
        f"such values, or fix some of {listing(dist.free)} with params=."
    )


def _newton(objective: Callable[[Floats], Floats], start: Floats, units: Floats) -> Floats | None:
    """Return the point where a mean log-likelihood is greatest, or None if none is found.

    `objective` takes points as rows, so that one pass over the data serves a whole round. `units`
    are rough scales of the coordinates. Each round rescales the axes by the curvature it found,
    which keeps the differences accurate however the parameters are scaled or correlated. On
    flat or narrow likelihoods, scipy's BFGS takes up to three times as long.
    """
    size = len(start)
    axes = np.eye(size)
    pairs = list(combinations(range(size), 2))
    directions = np.array([*axes, *(axes[i] + axes[j] for i, j in pairs)])
    stencil = _DIFFERENCE_STEP * np.vstack([np.zeros(size), directions, -directions])

    point, basis = start, np.diag(units)
    best_point, best, step = start, -np.inf, np.zeros(size)
    for _ in range(_ROUNDS):
        values = objective(point + stencil @ basis.T)
        if not (np.isfinite(values).all() and values[0] >= best):
            if best == -np.inf:
                return None
            if values[0] >= best:  # the differencing steps, not the point, left the parameter space
                basis = basis / 10
            elif np.isfinite(values[0]) and best - values[0] < 1e-13:  # rounding noise
                return best_point
            step = step / 4
            point = best_point + step
            continue
        gain, best, best_point = values[0] - best, values[0], point
        ahead, behind = np.split(values[1:] - values[0], 2)
        gradient = (ahead - behind)[:size] / (2 * _DIFFERENCE_STEP)
        second_differences = -(ahead + behind) / _DIFFERENCE_STEP**2
        curvature = np.diag(second_differences[:size])
        for (i, j), along in zip(pairs, second_differences[size:], strict=True):
            curvature[i, j] = curvature[j, i] = (along - curvature[i, i] - curvature[j, j]) / 2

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
