"""The distributions of the response (McCullagh and Nelder 1989, Generalized Linear Models).

Everything here is for an observation of weight 1, with response y, mean μ and linear predictor η.
A binomial response is the share of successes, and its trials are part of its weight.
"""

# ruff: noqa: D102 - each family's methods are described once, in `Family`

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from formulareg.fitting.links import Link
from formulareg.linalg.arrays import Floats

LARGEST_LOG = 300.0  # so that exp(η) can be squared


class Terms(NamedTuple):
    """Each observation's log-likelihood ℓ and its derivatives; NaN where μ is out of range.

    Attributes
    ----------
    deviance
        −2ℓ, up to a term that does not depend on η.
    score
        dℓ/dη.
    expected, observed
        The information: −d²ℓ/dη² on average, which is (dμ/dη)² / V(μ), and for this response. For
        a canonical link they are the same array.
    """

    deviance: Floats
    score: Floats
    expected: Floats
    observed: Floats


@dataclass(frozen=True)
class Family(ABC):
    """A distribution with a link. The first of its `links` is the default."""

    link: Link
    links: ClassVar[tuple[str, ...]]
    canonical_link: ClassVar[str | None] = None
    is_discrete: ClassVar[bool] = False

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """Return V(μ)."""

    @abstractmethod
    def variance_slope(self, mean: Floats) -> Floats | float:
        """Return dV/dμ."""

    @abstractmethod
    def deviance(self, y: Floats, mean: Floats) -> Floats:
        """Return twice what the log-likelihood would gain if μ were y."""

    @abstractmethod
    def starting_mean(self, y: Floats, average: float) -> Floats:
        """Return a mean near each response, within the range of the link."""

    @abstractmethod
    def tails(self, y: Floats, mean: Floats, size: Floats) -> tuple[Floats, Floats]:
        """Return P(Y < y) and P(Y > y). `size` is the trials, or else weight over dispersion."""

    def saturated(self, y: Floats, trials: Floats | float) -> Floats:
        """Return the log-likelihood at μ = y, less any terms that hold the dispersion."""
        return np.zeros(len(y))

    def least_deviance(self, y: Floats) -> Floats | float:
        """Return the value that `Terms.deviance` has at μ = y."""
        return 0.0

    def boundary(self, y: Floats) -> Floats:
        """Return 1 where the likelihood is greatest at η = ∞, −1 where at η = −∞, and else 0."""
        can_vanish = self.is_discrete and self.link.name == "log"
        return np.where(y == 0, -float(can_vanish), 0.0)

    def mean(self, eta: Floats) -> Floats:
        """Return μ; NaN where it is out of range."""
        if self.link.name == "log":
            return self.link.inverse(within_range(eta))
        mean = self.link.inverse(eta)
        return np.where(mean > 0, mean, np.nan)

    def terms(self, y: Floats, eta: Floats) -> Terms:
        """Evaluate the likelihood."""
        mean = self.mean(eta)
        deviance, residual, variance = self.deviance(y, mean), y - mean, self.variance(mean)
        if self.link.name == self.canonical_link:
            return Terms(deviance, residual, variance, variance)
        is_log = self.link.name == "log"
        slope = mean if is_log else self.link.derivative(eta)
        curvature = mean if is_log else self.link.second_derivative(eta)
        ratio = slope / variance
        ratio_slope = curvature / variance - ratio * ratio * self.variance_slope(mean)
        expected = slope * ratio
        return Terms(deviance, residual * ratio, expected, expected - residual * ratio_slope)

    def log_information_slope(self, eta: Floats) -> Floats:
        """Return the derivative in η of the logarithm of the expected information."""
        mean, slope = self.mean(eta), self.link.derivative(eta)
        through_variance = slope * self.variance_slope(mean) / self.variance(mean)
        return 2 * self.link.second_derivative(eta) / slope - through_variance


class Gaussian(Family):
    """Measurements whose variance is constant."""

    links = ("identity", "log", "inverse")
    canonical_link = "identity"

    def mean(self, eta: Floats) -> Floats:
        return self.link.inverse(eta)

    def variance(self, mean: Floats) -> Floats:
        return np.ones(len(mean))

    def variance_slope(self, mean: Floats) -> float:
        return 0.0

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        return (y - mean) ** 2

    def starting_mean(self, y: Floats, average: float) -> Floats:
        return y if self.link.name == "identity" else np.where(y * average > 0, y, average / 10)

    def tails(self, y: Floats, mean: Floats, size: Floats) -> tuple[Floats, Floats]:
        standardised = (y - mean) * np.sqrt(size)
        return special.ndtr(standardised), special.ndtr(-standardised)


class Gamma(Family):
    """Positive measurements whose standard deviation is proportional to their mean."""

    links = ("log", "inverse", "identity")

    def variance(self, mean: Floats) -> Floats:
        return mean * mean

    def variance_slope(self, mean: Floats) -> Floats:
        return 2 * mean

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        ratio = y / mean
        return 2 * (ratio - 1 - np.log(ratio))

    def starting_mean(self, y: Floats, average: float) -> Floats:
        return y

    def saturated(self, y: Floats, trials: Floats | float) -> Floats:
        return -np.log(y)

    def tails(self, y: Floats, mean: Floats, size: Floats) -> tuple[Floats, Floats]:
        return special.gammainc(size, size * y / mean), special.gammaincc(size, size * y / mean)


class Poisson(Family):
    """Counts whose variance is their mean."""

    links = ("log", "identity")
    canonical_link: ClassVar[str | None] = "log"
    is_discrete = True

    def variance(self, mean: Floats) -> Floats:
        return mean

    def variance_slope(self, mean: Floats) -> Floats | float:
        return 1.0

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        residual = y - mean
        return 2 * (y * _log1p(residual / mean) - residual)

    def starting_mean(self, y: Floats, average: float) -> Floats:
        return y + min(average, 1) / 2

    def saturated(self, y: Floats, trials: Floats | float) -> Floats:
        return np.asarray(special.xlogy(y, y) - y - special.gammaln(y + 1))

    def tails(self, y: Floats, mean: Floats, size: Floats) -> tuple[Floats, Floats]:
        return np.where(y > 0, special.gammaincc(y, mean), 0), special.gammainc(y + 1, mean)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts whose variance is μ + μ²/θ."""

    theta: float
    canonical_link = None

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 + mean / self.theta)

    def variance_slope(self, mean: Floats) -> Floats:
        return 1 + 2 * mean / self.theta

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        relative, theta = (y - mean) / (y + self.theta), self.theta
        return 2 * (y * _log1p(relative * theta / mean) + theta * np.log1p(-relative))

    def saturated(self, y: Floats, trials: Floats | float) -> Floats:
        theta = self.theta
        arrangements = -np.log(y + theta) - special.betaln(theta, y + 1)
        powers = special.xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)
        return np.asarray(arrangements + powers)

    def tails(self, y: Floats, mean: Floats, size: Floats) -> tuple[Floats, Floats]:
        theta, share = self.theta, mean / (mean + self.theta)
        below = np.where(y > 0, special.betaincc(y, theta, share), 0)
        return below, np.asarray(special.betainc(y + 1, theta, share), dtype=float)


def within_range(eta: Floats) -> Floats:
    """Limit η to where its exponential is neither 0 nor infinite."""
    return np.minimum(np.maximum(eta, -LARGEST_LOG), LARGEST_LOG)


def _log1p(values: Floats) -> Floats:
    """Return log(1 + x), but a finite number at −1, where it is multiplied by a count of 0."""
    return np.log1p(np.maximum(values, 2.0**-53 - 1))
