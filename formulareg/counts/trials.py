"""A binomial's number of trials, estimated: a whole number, which calculus cannot find."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from formulareg.counts.distributions import Distribution
from formulareg.counts.estimators import POISSON_LIMIT
from formulareg.counts.sample import Sample
from formulareg.errors import DataError
from formulareg.linalg.arrays import Floats


def lacks_trials(model: Distribution) -> bool:
    """Tell whether this is a binomial whose n is for estimating."""
    return model.name == "binomial" and "n" in model.free


def likeliest_trials(
    model: Distribution,
    sample: Sample,
    fit_rest: Callable[[Distribution], Distribution],
    log_likelihood: Callable[[Distribution], Floats],
) -> Distribution:
    """Search for n from the greatest value seen up to the Poisson limit, fitting p for each."""

    @cache
    def fitted(n: int) -> tuple[float, Distribution]:
        trial = model.fixing(n=float(n))
        try:
            trial = fit_rest(trial) if trial.free else trial
        except DataError:
            return -math.inf, trial
        return float(log_likelihood(trial)), trial

    origin = model.params.get("loc", 0.0)
    least_p = 1 / POISSON_LIMIT if "p" in model.free else max(model.params["p"], 1e-9) / 2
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
    return model.at(**fitted(best)[1].params)


def nudged_trials(fitted: Distribution) -> Distribution:
    """Return the fit, then a step ahead and a step behind for each free parameter, as rows."""
    n, p = fitted.params["n"], fitted.params["p"]
    if "p" in fitted.free:  # one more trial, at the same mean
        step = 1e-5 * p * (1 - p)
        rows = [(n, p), (n + 1, p * n / (n + 1)), (n, p + step), (n, p), (n, p - step)]
    else:
        rows = [(n, p), (n + 1, p), (n, p)]
    trials, chances = np.array(rows).T[:, :, None]
    return fitted.at(n=trials, p=chances)


def freedom_of_trials(fitted: Distribution, size: int) -> float:
    """Return how far n acts as a continuous parameter: 0 once the data leave no doubt of it.

    Rounding an estimate to steps of d standard errors leaves about d² / 12 of its χ²(1) behind.
    """
    n, p = fitted.params["n"], fitted.params["p"]
    per_trial = p / (n * max(1 - p, 1e-12))
    information = per_trial**2 / 2 if "p" in fitted.free else per_trial
    return float(max(1 - size * information / 12, 0.0))
