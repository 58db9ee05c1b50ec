"""The named families' estimates from single values: closed forms, or one equation to solve."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from formulareg.counts.distributions import Distribution
from formulareg.counts.sample import Sample
from formulareg.linalg.arrays import Floats

POISSON_LIMIT = 1e4  # a negative binomial with n / mean past this is Poisson for any purpose


def direct_estimates(model: Distribution, sample: Sample) -> dict[str, float] | None:
    """Return the customary estimates of the free parameters, or None if they need a search."""
    params, free, origin = model.params, model.free, model.params.get("loc", 0.0)
    mean = sample.mean - origin
    match model.name:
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
            size = negative_binomial_size(sample, origin) if "n" in free else params["n"]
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
    return {name: float(estimates[name]) for name in free}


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


def negative_binomial_size(sample: Sample, origin: float) -> float:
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


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import brentq

    return brentq(function, low, high, rtol=1e-11)
