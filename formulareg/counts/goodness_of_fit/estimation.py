"""Estimates of a distribution's free parameters, from single values or from counts in intervals."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import special

from formulareg.counts.goodness_of_fit.distributions import Distribution, fixed_support
from formulareg.counts.goodness_of_fit.newton import maximise, no_fit, starting_values
from formulareg.counts.goodness_of_fit.observations import Observations
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Floats, Ints

POISSON_LIMIT = 1e4  # a negative binomial with n / mean past this is Poisson for any purpose


def fit_values(dist: Distribution, sample: Observations) -> Distribution:
    """Estimate from single values: by the mean and n − 1 deviation, or by maximum likelihood."""
    _check_spread(dist, sample)

    def log_likelihood(trial: Distribution) -> Floats:
        return sample.average(np.errstate(all="ignore")(trial.log_density))

    if lacks_trials(dist):
        return _likeliest_trials(dist, sample, lambda m: fit_values(m, sample), log_likelihood)
    if (direct := _direct_fit(dist, sample)) is not None:
        return direct
    return maximise(starting_values(dist, sample, log_likelihood), log_likelihood)


def fit_intervals(dist: Distribution, lower: Floats, upper: Floats, counts: Ints) -> Distribution:
    """Estimate by maximum likelihood from the counts in some intervals."""
    given = lower, upper, counts
    centres = Observations.of_table(midpoints(dist, lower, upper), counts)
    _check_spread(dist, centres)
    lower, upper, shares = lower[counts > 0], upper[counts > 0], counts[counts > 0] / centres.n

    def log_likelihood(trial: Distribution) -> Floats:
        return np.asarray(np.log(trial.between(lower, upper) + 1e-300) @ shares)

    if lacks_trials(dist):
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
        start = _direct_fit(dist, centres) or starting_values(dist, centres, log_likelihood)
    return maximise(start, log_likelihood)


def is_poisson_limit(fitted: Distribution) -> bool:
    """Tell whether a binomial or negative binomial went as near to the Poisson as it may."""
    if lacks_trials(fitted):
        return "p" in fitted.free and fitted.params["p"] < 2 / POISSON_LIMIT
    estimated = fitted.name == "negative_binomial" and "n" in fitted.free
    return estimated and 1 - fitted.params["p"] < 2 / POISSON_LIMIT


def midpoints(dist: Distribution, lower: Floats, upper: Floats) -> Floats:
    """Return a value to stand for each interval; an endless one is taken to be of usual width."""
    if dist.name != "uniform":
        lower, upper = np.clip([lower, upper], *fixed_support(dist))
    widths = (upper - lower)[np.isfinite(upper - lower)]
    usual = np.median(widths) if len(widths) else 1.0
    lower = np.where(np.isfinite(lower), lower, np.nan_to_num(upper, posinf=0) - usual)
    centres = (lower + np.where(np.isfinite(upper), upper, lower + usual)) / 2
    return np.rint(centres) if dist.discrete else centres


def _check_spread(dist: Distribution, sample: Observations) -> None:
    if sample.low == sample.high:
        raise DataError(
            f"All the data lie at one value or in one bin, so {listing(dist.free, quote=False)} "
            "cannot be estimated. Use finer bins, or fix the parameters with params=."
        )


def _direct_fit(dist: Distribution, sample: Observations) -> Distribution | None:
    """Return the customary estimates of the free parameters, or None if they need a search."""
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
        raise no_fit(dist)
    return dist.at(**{name: float(estimates[name]) for name in free})


def _log_moments(sample: Observations, origin: float, unit: float) -> Floats:
    def powers(values: Floats) -> Floats:
        logs = np.log((values - origin) / unit)
        return np.stack([logs, logs**2])

    return sample.average(powers)


def _gamma_shape(gap: float) -> float:
    """Solve log(a) − ψ(a) = gap, whose root lies between 1 / (2 gap) and 1 / gap."""
    if gap < 1e-5:  # the difference cancels, and its series has converged
        return 1 / (2 * max(gap, 1e-17)) + 1 / 6
    return _root(lambda a: math.log(a) - special.digamma(a) - gap, 0.4 / gap, 1 / gap)


def _negative_binomial_size(sample: Observations, origin: float) -> float:
    """Return the likeliest n, given that the fitted mean is the sample's."""
    mean = sample.mean - origin

    def score(logarithm: float) -> float:
        n = math.exp(logarithm)
        gain = sample.average(lambda x: special.digamma(x - origin + n) - special.digamma(n))
        return float(gain) - math.log1p(mean / n)

    limit = math.log(POISSON_LIMIT * mean)
    return math.exp(limit if score(limit) >= 0 else _root(score, -40, limit))


def _weibull(sample: Observations, origin: float) -> dict[str, float]:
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


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import brentq

    return brentq(function, low, high, rtol=1e-11)


def lacks_trials(dist: Distribution) -> bool:
    """Tell whether this is a binomial whose n is for estimating."""
    return dist.name == "binomial" and "n" in dist.free


def _likeliest_trials(
    dist: Distribution,
    sample: Observations,
    fit_rest: Callable[[Distribution], Distribution],
    log_likelihood: Callable[[Distribution], Floats],
) -> Distribution:
    """Search for n from the greatest value seen up to the Poisson limit, fitting p for each."""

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
