"""Estimates of a distribution's free parameters, from single values or from counts in intervals."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from formulareg.counts.goodness_of_fit.families import DIFFERENCE_STEP, Distribution
from formulareg.counts.goodness_of_fit.read_sample import Sample
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Floats, Ints

POISSON_LIMIT = 1e4  # a negative binomial with n / mean past this is Poisson for any purpose
_IMPOSSIBLE = 1e10  # stands for an infinite loss, which a line search cannot interpolate
_TRIAL_SHAPES = (-0.1, 0.5, 1.5, 5.5, 30.5)
_LogLikelihood = Callable[[Distribution], Floats]  # the mean over the observations


def fit_values(dist: Distribution, sample: Sample) -> Distribution:
    """Estimate from single values: by maximum likelihood, but with n − 1 in a normal's variance."""
    _check_spread(dist, sample)

    def log_likelihood(trial: Distribution) -> Floats:
        return sample.average(np.errstate(all="ignore")(trial.log_density))

    if dist.estimates_trials:
        return _likeliest_trials(dist, sample, lambda m: fit_values(m, sample), log_likelihood)
    direct = _direct_fit(dist, sample)
    if direct and not dist.limits:
        return direct
    return _maximise(direct or _starting_values(dist, sample, log_likelihood), log_likelihood)


def fit_intervals(dist: Distribution, lower: Floats, upper: Floats, counts: Ints) -> Distribution:
    """Estimate by maximum likelihood from the counts in some intervals."""
    given = lower, upper, counts
    centres = Sample.of_table(midpoints(dist, lower, upper), counts)
    _check_spread(dist, centres)
    lower, upper, shares = lower[counts > 0], upper[counts > 0], counts[counts > 0] / centres.n

    def log_likelihood(trial: Distribution) -> Floats:
        return np.asarray(np.log(trial.between(lower, upper) + 1e-300) @ shares)

    if dist.estimates_trials:
        least = replace(centres, high=math.ceil(lower.max()))
        return _likeliest_trials(dist, least, lambda m: fit_intervals(m, *given), log_likelihood)
    if dist.name == "negative_binomial" and len(dist.free) == 2:
        # Where the likelihood still rises at the Poisson limit, there is no maximum to find.
        limit = POISSON_LIMIT * (centres.mean - dist.params.get("loc", 0.0))
        near, nearer = (fit_intervals(dist.fixing(n=n), *given) for n in (limit / 2, limit))
        if log_likelihood(nearer) >= log_likelihood(near):
            return dist.at(**nearer.params)
        size = min(_negative_binomial_size(centres, dist.params.get("loc", 0.0)), limit / 100)
        start = dist.at(**fit_values(dist.fixing(n=size), centres).params)
    else:
        start = _direct_fit(dist, centres) or _starting_values(dist, centres, log_likelihood)
    return _maximise(start, log_likelihood)


def is_poisson_limit(fitted: Distribution) -> bool:
    """Tell whether a binomial or negative binomial went as near to the Poisson as it may."""
    if fitted.estimates_trials:
        return "p" in fitted.free and fitted.params["p"] < 2 / POISSON_LIMIT
    estimated = fitted.name == "negative_binomial" and "n" in fitted.free
    return estimated and 1 - fitted.params["p"] < 2 / POISSON_LIMIT


def midpoints(dist: Distribution, lower: Floats, upper: Floats) -> Floats:
    """Return a value to stand for each interval; an open-ended one gets the median width."""
    if dist.name != "uniform":
        lower, upper = np.clip([lower, upper], *dist.known_support())
    widths = (upper - lower)[np.isfinite(upper - lower)]
    usual = np.median(widths) if len(widths) else 1.0
    lower = np.where(np.isfinite(lower), lower, np.nan_to_num(upper, posinf=0) - usual)
    centres = (lower + np.where(np.isfinite(upper), upper, lower + usual)) / 2
    return np.rint(centres) if dist.discrete else centres


def _check_spread(dist: Distribution, sample: Sample) -> None:
    if sample.low == sample.high:
        raise DataError(
            f"All the data lie at one value or in one bin, so {listing(dist.free, quote=False)} "
            "cannot be estimated. Use finer bins, or fix the parameters with params=."
        )


def _direct_fit(dist: Distribution, sample: Sample) -> Distribution | None:
    """Return the usual estimates of the free parameters, or None if they need a search."""
    params, free, origin = dist.params, dist.free, dist.params.get("loc", 0.0)
    mean = sample.mean - origin
    match dist.name:
        case "normal" if "loc" in free:
            estimates = {"loc": sample.mean, "scale": math.sqrt(sample.squares / (sample.n - 1))}
        case "normal":
            estimates = {"scale": math.sqrt(sample.squares / sample.n + mean**2)}
        case "poisson":
            estimates = {"mu": mean}
        case "exponential":
            estimates = {"scale": mean}
        case "binomial":
            estimates = {"p": mean / params["n"]}
        case "geometric":
            estimates = {"p": 1 / mean}
        case "negative_binomial" if "p" in free:
            size = _negative_binomial_size(sample, origin) if "n" in free else params["n"]
            estimates = {"n": size, "p": size / (size + mean)}
        case "uniform":
            loc = sample.low if "loc" in free else params["loc"]
            spare = 0 if "scale" in free else params["scale"] - (sample.high - loc)
            estimates = {"loc": loc - spare / 2, "scale": sample.high - loc}
        case "lognormal":
            logs = _log_moments(sample, origin, mean if "scale" in free else params["scale"])
            variance = logs[1] - logs[0] ** 2 if "scale" in free else logs[1]
            estimates = {"s": math.sqrt(variance), "scale": mean * math.exp(logs[0])}
        case "gamma" if "scale" in free:
            shape = params["a"]
            if "a" in free:
                shape = _gamma_shape(-_log_moments(sample, origin, mean)[0])
            estimates = {"a": shape, "scale": mean / shape}
        case "pareto":  # its likelihood is greatest where the support just reaches the data
            scale = sample.low - origin if "scale" in free else params["scale"]
            estimates = {"b": 1 / _log_moments(sample, origin, scale)[0], "scale": scale}
        case "weibull" if len(free) == 2:
            estimates = _weibull(sample, origin)
        case _:
            return None
    if not all(0 < estimates[name] < math.inf for name in free if name != "loc"):
        raise _no_fit(dist)
    return dist.at(**{name: float(estimates[name]) for name in free})


def _log_moments(sample: Sample, origin: float, unit: float) -> Floats:
    def powers(values: Floats) -> Floats:
        logs = np.log((values - origin) / unit)
        return np.stack([logs, logs**2])

    return sample.average(powers)


def _gamma_shape(gap: float) -> float:
    """Solve log(a) − ψ(a) = gap, whose root lies between 1 / (2 gap) and 1 / gap."""
    if gap < 1e-5:  # the difference cancels, and its series has converged
        return 1 / (2 * max(gap, 1e-17)) + 1 / 6
    return _root(lambda a: math.log(a) - special.digamma(a) - gap, 0.4 / gap, 1 / gap)


def _negative_binomial_size(sample: Sample, origin: float) -> float:
    """Return the likeliest n, given that the fitted mean is the sample's."""
    mean = sample.mean - origin

    def score(logarithm: float) -> float:
        n = math.exp(logarithm)
        gain = sample.average(lambda x: special.digamma(x - origin + n) - special.digamma(n))
        return float(gain) - math.log1p(mean / n)

    limit = math.log(POISSON_LIMIT * mean)
    return math.exp(limit if score(limit) >= 0 else _root(score, -40, limit))


def _weibull(sample: Sample, origin: float) -> dict[str, float]:
    unit = sample.high - origin  # so that no power overflows
    mean_log = _log_moments(sample, origin, unit)[0]

    def sums(shape: float) -> Floats:
        def terms(values: Floats) -> Floats:
            logs = np.log((values - origin) / unit)
            powers = np.exp(shape * logs)
            return np.stack([powers, powers * logs])

        return sample.average(terms)

    def score(shape: float) -> float:
        powers, weighted_logs = sums(shape)
        return float(1 / shape + mean_log - weighted_logs / powers)

    shape = _root(score, -0.9 / mean_log, -(2 + math.log(sample.n)) / mean_log)
    return {"c": shape, "scale": unit * sums(shape)[0] ** (1 / shape)}


def _likeliest_trials(
    dist: Distribution,
    sample: Sample,
    fit_rest: Callable[[Distribution], Distribution],
    log_likelihood: _LogLikelihood,
) -> Distribution:
    """Ternary search for n, from the greatest value seen to the Poisson limit, refitting p."""

    @cache
    def fitted(n: int) -> tuple[float, Distribution]:
        trial = dist.fixing(n=float(n))
        try:
            trial = fit_rest(trial) if trial.free else trial
        except DataError:
            return -math.inf, trial
        return float(log_likelihood(trial)), trial

    origin = dist.params.get("loc", 0.0)
    least_p = 1 / POISSON_LIMIT if "p" in dist.free else max(dist.params["p"], 1e-9) / 2
    low = max(int(sample.high - origin), 1)
    high = max(math.ceil((sample.mean - origin) / least_p), low)
    while high - low > 3:  # the likelihood has one peak; thirds are taken of the logarithm
        third = (high / low) ** (1 / 3)
        left = max(round(low * third), low + 1)
        right = max(round(high / third), left + 1)
        low, high = (left, high) if fitted(left)[0] < fitted(right)[0] else (low, right)
        if high < 1.001 * low and fitted(low)[1].params["p"] < 0.01:  # too flat to matter
            high = low
    best = max(range(low, high + 1), key=lambda n: fitted(n)[0])
    return dist.at(**fitted(best)[1].params)


def _starting_values(
    dist: Distribution, sample: Sample, log_likelihood: _LogLikelihood
) -> Distribution:
    """Try some shapes, each with loc and scale matched to the data, and return the likeliest."""
    deviation = math.sqrt(sample.squares / sample.n)
    mean = sample.mean - dist.params.get("loc", 0.0)
    shapes = [name for name in dist.free if name not in ("loc", "scale")]
    narrowing = (1, 0.1, 0.001) if "scale" in dist.free else (1,)  # for heavy tails
    grid = np.array([*product(*[_TRIAL_SHAPES] * len(shapes), narrowing)], dtype=float)
    trials = dist.untruncated().at(**{name: grid[:, [i]] for i, name in enumerate(shapes)})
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
        raise _no_fit(dist)
    best = int(np.argmax(scores))
    values = {name: np.broadcast_to(trials.params[name], (len(grid), 1)) for name in dist.free}
    return dist.at(**{name: float(column[best, 0]) for name, column in values.items()})


def _maximise(start: Distribution, log_likelihood: _LogLikelihood) -> Distribution:
    """Maximise the likelihood by BFGS, with the gradient from central differences."""
    from scipy.optimize import minimize

    size, moved = len(start.free), start.mover()
    offsets = DIFFERENCE_STEP * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])

    def loss(point: Floats) -> tuple[float, Floats]:
        values = -log_likelihood(moved(point + offsets))  # one pass over the data serves them all
        if not np.isfinite(values).all():
            return _IMPOSSIBLE, np.zeros(size)
        return values[0], np.subtract(*np.split(values[1:], 2)) / (2 * DIFFERENCE_STEP)

    with np.errstate(all="ignore"):
        # Starting from the true curvature saves half the steps where parameters are correlated.
        slopes = np.array([loss(point)[1] for point in 100 * offsets[: size + 1]])
        curvatures, axes = np.linalg.eigh((slopes[1:] - slopes[0]) / (100 * DIFFERENCE_STEP))
        inverse = axes / np.maximum(np.abs(curvatures), 1e-3) @ axes.T
        options: Any = {"gtol": 1e-7, "hess_inv0": (inverse + inverse.T) / 2}
        best = minimize(loss, np.zeros(size), jac=True, method="BFGS", options=options)
    if best.fun == _IMPOSSIBLE:
        raise _no_fit(start)
    return start.at(**{name: moved(best.x[None]).params[name].item() for name in start.free})


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import brentq

    return brentq(function, low, high, rtol=1e-11)


def _no_fit(dist: Distribution) -> DataError:
    return DataError(
        f"No {dist.name} distribution could be fitted to these data. Check that it can give "
        f"such values, or fix some of {listing(dist.free)} with params=."
    )
