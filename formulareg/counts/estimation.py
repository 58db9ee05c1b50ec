"""Estimates of a distribution's free parameters, from single values or from counts in intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import special

from formulareg.counts.distributions import Distribution
from formulareg.counts.estimators import POISSON_LIMIT, direct_estimates, negative_binomial_size
from formulareg.counts.maximise import maximise
from formulareg.counts.sample import Sample
from formulareg.counts.trials import (
    freedom_of_trials,
    lacks_trials,
    likeliest_trials,
    nudged_trials,
)
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Floats, Ints

_TRIAL_SHAPES = (-0.1, 0.5, 1.5, 5.5, 30.5)


def fit_values(model: Distribution, sample: Sample) -> Distribution:
    """Estimate from single values: by the mean and n − 1 deviation, or by maximum likelihood."""
    _check_spread(model, sample)

    def log_likelihood(trial: Distribution) -> Floats:
        return sample.average(np.errstate(all="ignore")(trial.log_density))

    if lacks_trials(model):
        return likeliest_trials(model, sample, lambda m: fit_values(m, sample), log_likelihood)
    if (direct := _direct_fit(model, sample)) is not None:
        return direct
    return _maximised(_rough_fit(model, sample, log_likelihood), log_likelihood)


def fit_intervals(model: Distribution, lower: Floats, upper: Floats, counts: Ints) -> Distribution:
    """Estimate by maximum likelihood from the counts in some intervals."""
    given = lower, upper, counts
    centres = Sample.of_table(midpoints(model, lower, upper), counts)
    _check_spread(model, centres)
    lower, upper, shares = lower[counts > 0], upper[counts > 0], counts[counts > 0] / centres.n

    def log_likelihood(trial: Distribution) -> Floats:
        return np.asarray(np.log(trial.between(lower, upper) + 1e-300) @ shares)

    if lacks_trials(model):
        least = replace(centres, high=math.ceil(lower.max()))
        return likeliest_trials(model, least, lambda m: fit_intervals(m, *given), log_likelihood)
    if model.name == "negative_binomial" and len(model.free) == 2:
        # Where the likelihood still rises at the Poisson limit, there is no maximum to find.
        limit = POISSON_LIMIT * (centres.mean - model.params.get("loc", 0.0))
        near, nearer = (fit_intervals(model.fixing(n=n), *given) for n in (limit / 2, limit))
        if log_likelihood(nearer) >= log_likelihood(near):
            return model.at(**nearer.params)
        size = min(negative_binomial_size(centres, model.params.get("loc", 0.0)), limit / 100)
        start = model.at(**fit_values(model.fixing(n=size), centres).params)
    else:
        start = _direct_fit(model, centres) or _rough_fit(model, centres, log_likelihood)
    return _maximised(start, log_likelihood)


def is_poisson_limit(fitted: Distribution) -> bool:
    """Tell whether a binomial or negative binomial went as near to the Poisson as it may."""
    if lacks_trials(fitted):
        return "p" in fitted.free and fitted.params["p"] < 2 / POISSON_LIMIT
    estimated = fitted.name == "negative_binomial" and "n" in fitted.free
    return estimated and 1 - fitted.params["p"] < 2 / POISSON_LIMIT


def midpoints(model: Distribution, lower: Floats, upper: Floats) -> Floats:
    """Return a value to stand for each interval; an endless one is taken to be of usual width."""
    if model.name != "uniform":
        lower, upper = np.clip([lower, upper], *fixed_support(model))
    widths = (upper - lower)[np.isfinite(upper - lower)]
    usual = np.median(widths) if len(widths) else 1.0
    lower = np.where(np.isfinite(lower), lower, np.nan_to_num(upper, posinf=0) - usual)
    centres = (lower + np.where(np.isfinite(upper), upper, lower + usual)) / 2
    return np.rint(centres) if model.discrete else centres


def fixed_support(model: Distribution) -> tuple[float, float]:
    """Return the ends of the support, as far as they are known before estimating."""
    low, high = model.support()
    if model.name == "uniform" and model.free:
        return (-math.inf if "loc" in model.free else low), math.inf
    if model.free and (math.isnan(low) or "loc" in model.free):
        return -math.inf, math.inf
    if model.discrete and any(model.at(**{x: 2.0}).support()[1] > high for x in model.free):
        high = math.inf  # a number of trials is still to be estimated
    return (
        model.params.get("loc", 0.0) if "scale" in model.free and model.family.a > 0 else low
    ), high


def _check_spread(model: Distribution, sample: Sample) -> None:
    if sample.low == sample.high:
        raise DataError(
            f"All the data lie at one value or in one bin, so {listing(model.free, quote=False)} "
            "cannot be estimated. Use finer bins, or fix the parameters with params=."
        )


def _direct_fit(model: Distribution, sample: Sample) -> Distribution | None:
    if (estimates := direct_estimates(model, sample)) is None:
        return None
    if not all(0 < value < math.inf for name, value in estimates.items() if name != "loc"):
        raise _no_fit(model)
    return model.at(**estimates)


def _rough_fit(
    model: Distribution, sample: Sample, log_likelihood: Callable[[Distribution], Floats]
) -> Distribution:
    """Return a place to start: the likeliest of some trial shapes, each matched to the data."""
    deviation = math.sqrt(sample.squares / sample.n)
    mean = sample.mean - model.params.get("loc", 0.0)
    shapes = [name for name in model.free if name not in ("loc", "scale")]
    narrowing = (1, 0.1, 0.001) if "scale" in model.free else (1,)  # for heavy tails
    grid = np.array([*product(*[_TRIAL_SHAPES] * len(shapes), narrowing)], dtype=float)
    trials = model.at(**{name: grid[:, [i]] for i, name in enumerate(shapes)})
    with np.errstate(all="ignore"):
        if "scale" in model.free or "loc" in model.free:
            standard = trials.at(loc=0.0, scale=1.0).quantiles(np.array([0.16, 0.5, 0.84]))
            low, median, high = np.split(np.atleast_2d(standard), 3, axis=1)
            centred = "loc" in model.free or np.isinf(model.family.a)
            if "scale" in model.free:
                scale = 2 * deviation / (high - low) if centred else mean / median
                trials = trials.at(scale=scale * grid[:, [-1]])
            if "loc" in model.free:
                trials = trials.at(loc=sample.mean - trials.params["scale"] * median)
        scores = np.nan_to_num(log_likelihood(trials), nan=-np.inf, neginf=-np.inf)
    if not np.isfinite(scores.max()):
        raise _no_fit(model)
    best = int(np.argmax(scores))
    values = {name: np.broadcast_to(trials.params[name], (len(grid), 1)) for name in model.free}
    return model.at(**{name: float(column[best, 0]) for name, column in values.items()})


@dataclass(frozen=True, eq=False)
class _Coordinates:
    """The free parameters, each stretched over the whole line, with a rough unit for each."""

    model: Distribution
    inverses: list[Callable[[Floats], Floats]]
    point: Floats
    units: Floats

    def at(self, points: Floats) -> Distribution:
        columns = zip(self.model.free, self.inverses, points.T, strict=True)
        return self.model.at(**{name: inverse(x)[:, None] for name, inverse, x in columns})


def _coordinates(model: Distribution) -> _Coordinates:
    low, median, high = model.quantiles(np.array([0.16, 0.5, 0.84]))
    spread = max((high - low) / 2, float(model.discrete))
    narrowness = spread / max(abs(median - model.params.get("loc", 0.0)), spread)
    axes: list[tuple[Callable[[Floats], Floats], float, float]] = []
    for name in model.free:
        value = model.params[name]

        def allows(trial: float, name: str = name) -> bool:
            return not math.isnan(model.at(**{name: trial}).support()[0])

        # A shape's range is found by trying values outside (0, 1).
        if name == "loc" or (name != "scale" and allows(-0.5)):
            axes.append((np.asarray, value, spread if name == "loc" else 1.0))
        elif name == "scale" or (value >= 1 and name != "p") or allows(1.5):
            unit = narrowness if name in ("scale", "mu") else 1.0
            axes.append((np.exp, math.log(max(value, 1e-300)), unit))
        else:
            axes.append((special.expit, special.logit(value), narrowness))
    inverses, point, units = zip(*axes, strict=True)
    return _Coordinates(model, list(inverses), np.array(point), np.array(units))


def _maximised(
    start: Distribution, log_likelihood: Callable[[Distribution], Floats]
) -> Distribution:
    with np.errstate(all="ignore"):
        axes = _coordinates(start)
        best = maximise(lambda points: log_likelihood(axes.at(points)), axes.point, axes.units)
    if best is None:
        raise _no_fit(start)
    fitted = axes.at(best[None, :]).params
    return start.at(**{name: fitted[name].item() for name in start.free})


def _no_fit(model: Distribution) -> DataError:
    return DataError(
        f"No {model.name} distribution could be fitted to these data. Check that it can give "
        f"such values, or fix some of {listing(model.free)} with params=."
    )


def information_lost(fitted: Distribution, fine_cuts: Floats, cuts: Floats, n: int) -> Floats:
    """Return the Chernoff-Lehmann weights: the shares of information that `cuts` discard.

    They are 1 − the eigenvalues of J⁻¹ J̃, where J is the Fisher information in the cells that the
    estimates came from, and J̃ that in the bins.
    """
    if is_poisson_limit(fitted):  # n stopped at a bound, so it absorbed none of the misfit
        rest = fitted.fixing(n=fitted.params["n"])
        return np.append(information_lost(rest, fine_cuts, cuts, n), 1.0)
    if "loc" in fitted.free:  # far from zero, a nudge would be lost in rounding
        origin = fitted.params["loc"]
        fitted, fine_cuts, cuts = fitted.at(loc=0.0), fine_cuts - origin, cuts - origin
    cells = np.union1d(fine_cuts, cuts)
    if lacks_trials(fitted):
        nudged = nudged_trials(fitted)
    else:
        axes = _coordinates(fitted)
        nudges = 1e-5 * np.diag(axes.units)
        nudged = axes.at(axes.point + np.vstack([0 * nudges[0], nudges, -nudges]))
    shares = nudged.shares(cells)
    ahead, behind = np.split(np.nan_to_num(shares[1:]), 2)
    starts = np.append(0, np.searchsorted(cells, cuts) + 1)

    def scores(slopes: Floats, probabilities: Floats) -> Floats:
        return np.asarray(slopes / np.sqrt(np.where(probabilities > 1e-14, probabilities, np.inf)))

    fine = scores(ahead - behind, shares[0])
    binned = scores(
        np.add.reduceat(ahead - behind, starts, axis=1), np.add.reduceat(shares[0], starts)
    )
    directions, sizes, _ = np.linalg.svd(fine, full_matrices=False)
    kept = np.linalg.svd((directions / np.maximum(sizes, 1e-300)).T @ binned, compute_uv=False) ** 2
    if lacks_trials(fitted):
        kept[-1] *= freedom_of_trials(fitted, n)
    return np.asarray(np.clip(1 - kept, 0.0, 1.0))
