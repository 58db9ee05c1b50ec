"""The binomial family. Each link gives log μ and log(1 − μ), exact in both tails."""

# ruff: noqa: D102 - the methods are described in `Family`

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from formulareg.fitting.glm.families import LARGEST_LOG, Family, Terms
from formulareg.linalg.arrays import Floats


class _Outcomes(NamedTuple):
    """For a binomial link: log μ, log(1 − μ), μ′/μ, μ′/(1 − μ) and μ″/μ′, where ′ is d/dη."""

    log_success: Floats
    log_failure: Floats
    success_slope: Floats
    failure_slope: Floats
    curvature: Floats | float


def _logit_terms(y: Floats, eta: Floats) -> Terms:
    """Evaluate the likelihood for the canonical link, in which it is yη − log(1 + exp(η))."""
    capped = np.minimum(eta, LARGEST_LOG)
    odds = np.exp(np.maximum(capped, -LARGEST_LOG))
    failure = np.reciprocal(1.0 + odds)
    success = odds * failure
    loss, information = np.log1p(odds) + (eta - capped) - y * eta, success * failure
    return Terms(loss + loss, y * failure - (1.0 - y) * success, information, information)


def _probit(eta: Floats) -> _Outcomes:
    log_rarer = special.log_ndtr(-np.abs(eta))
    log_commoner, log_density = np.log1p(-np.exp(log_rarer)), -(eta**2 + math.log(math.tau)) / 2
    logs = np.where(eta > 0, log_commoner, log_rarer), np.where(eta > 0, log_rarer, log_commoner)
    return _Outcomes(*logs, np.exp(log_density - logs[0]), np.exp(log_density - logs[1]), -eta)


def _cloglog(eta: Floats) -> _Outcomes:
    eta = eta.clip(-2 * LARGEST_LOG, LARGEST_LOG / 3)
    hazard = np.exp(eta)
    log_success = np.log(-np.expm1(-hazard))
    return _Outcomes(log_success, -hazard, np.exp(eta - hazard - log_success), hazard, 1 - hazard)


def _log(eta: Floats) -> _Outcomes:
    failure = -np.expm1(eta)
    return _Outcomes(eta, np.log(failure), np.ones(len(eta)), np.exp(eta) / failure, 1.0)


def _identity(eta: Floats) -> _Outcomes:
    return _Outcomes(np.log(eta), np.log1p(-eta), 1 / eta, 1 / (1 - eta), 0.0)


_OUTCOMES: dict[str, Callable[[Floats], _Outcomes]] = {
    "probit": _probit,
    "cloglog": _cloglog,
    "log": _log,
    "identity": _identity,
}


class Binomial(Family):
    """The share of successes in some trials. 1 − μ is never found by subtraction when fitting."""

    links = ("logit", *_OUTCOMES)
    canonical_link = "logit"
    is_discrete = True

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def variance_slope(self, mean: Floats) -> Floats:
        return 1 - 2 * mean

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        return np.asarray(2 * (special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean)))

    def starting_mean(self, y: Floats, average: float) -> Floats:
        return (3 * y + average) / 4

    def saturated(self, y: Floats, trials: Floats | float) -> Floats:
        ways = -np.log1p(trials) - special.betaln(trials * y + 1, trials * (1 - y) + 1)
        return np.asarray(ways / trials - self.least_deviance(y) / 2)

    def least_deviance(self, y: Floats) -> Floats:
        return np.asarray(2 * (special.entr(y) + special.entr(1 - y)))

    def boundary(self, y: Floats) -> Floats:
        if self.link.name in ("log", "identity"):
            return super().boundary(y)
        return np.where(y == 0, -1.0, y == 1)

    def tails(self, y: Floats, mean: Floats, size: Floats) -> tuple[Floats, Floats]:
        successes, failures = y * size, (1 - y) * size
        below = np.where(y > 0, special.betaincc(successes, failures + 1, mean), 0)
        return below, np.where(y < 1, special.betainc(successes + 1, failures, mean), 0)

    def terms(self, y: Floats, eta: Floats) -> Terms:
        if self.link.name == self.canonical_link:
            return _logit_terms(y, eta)
        # As η grows, log μ rises at the rate `up`, and log(1 − μ) falls at the rate `down`.
        log_success, log_failure, up, down, curvature = _OUTCOMES[self.link.name](eta)
        rest, expected = 1 - y, up * down
        deviance, gain, loss = -2 * (y * log_success + rest * log_failure), y * up, rest * down
        observed = gain * (up - curvature) + loss * (down + curvature)
        return Terms(deviance, gain - loss, expected, observed)

    def log_information_slope(self, eta: Floats) -> Floats:
        if self.link.name == self.canonical_link:
            return -np.tanh(eta / 2)
        _, _, up, down, curvature = _OUTCOMES[self.link.name](eta)
        return 2 * curvature - up + down
