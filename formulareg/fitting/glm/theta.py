"""The negative binomial's likelihood as a function of θ (Lawless 1987, Can. J. Stat. 15)."""

import numpy as np
from scipy import special

from formulareg.fitting.glm.likelihood import Likelihood, Observations
from formulareg.fitting.glm.passes import Passes
from formulareg.linalg.arrays import Floats


def excess_variance(likelihood: Likelihood, parameters: Floats, block: Observations) -> Floats:
    """Return Σ (y − μ)² − y and Σ μ², whose ratio is the moment estimate of 1 / θ."""
    y, mean = block.response, likelihood.specification.family.mean(block.eta(parameters))
    return np.array([block.weighted((y - mean) ** 2 - y).sum(), block.weighted(mean**2).sum()])


def theta_derivatives(passes: Passes, parameters: Floats, theta: float) -> tuple[float, float]:
    """Return the score and the observed information for log θ, with the means held fixed."""
    family = passes.likelihood.specification.family

    def derivatives(block: Observations) -> Floats:
        y, mean = block.response, family.mean(block.eta(parameters))
        distinct, places = np.unique(y + theta, return_inverse=True)
        first, second = (
            (_digamma_less_log(distinct, k) - _digamma_less_log(np.array([theta]), k))[places]
            for k in (0, 1)
        )
        relative = (y - mean) / (mean + theta)
        first -= np.log1p((mean - y) / (y + theta)) + relative
        second += relative**2 / (y + theta)
        return np.array([block.weighted(first).sum(), block.weighted(second).sum()])

    first, second = passes.fold(derivatives)
    return theta * first, -theta * (first + theta * second)


def _digamma_less_log(x: Floats, derivative: int) -> Floats:
    """Return ψ(x) − log x or its derivative: for large x by their series, which do not cancel."""
    if derivative:
        series = (1 / 2 + (1 / 6 - (1 / 30 - 1 / (42 * x**2)) / x**2) / x) / x**2
        return np.where(x > 100, series, special.polygamma(1, x) - 1 / x)
    series = -(1 / 2 + (1 / 12 - (1 / 120 - 1 / (252 * x**2)) / x**2) / x) / x
    return np.where(x > 100, series, special.digamma(x) - np.log(x))
