"""Link functions, which join a model's mean μ to its linear predictor η."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from formulareg.linalg.arrays import Floats

Function = Callable[[Floats], Floats]


class Link(NamedTuple):
    """A link. `function` gives η from μ; the others take η, and give μ, dμ/dη and d²μ/dη²."""

    name: str
    function: Function
    inverse: Function
    derivative: Function
    second_derivative: Function


def _normal_density(eta: Floats) -> Floats:
    return np.exp(-eta * eta / 2) / math.sqrt(2 * math.pi)


def _logistic_density(eta: Floats) -> Floats:
    odds = np.exp(-np.abs(eta))  # the density is symmetric, and this side cannot overflow
    return np.asarray(odds / np.square(1 + odds))


def _exp(eta: Floats) -> Floats:
    """Return exp(η), held short of overflow, where the complementary log-log's μ is long at 1."""
    return np.exp(np.minimum(eta, 700))


IDENTITY = Link("identity", lambda mu: mu, lambda eta: eta, np.ones_like, np.zeros_like)
LINKS = {
    link.name: link
    for link in (
        IDENTITY,
        Link("log", np.log, np.exp, np.exp, np.exp),
        Link(
            "logit",
            special.logit,
            special.expit,
            _logistic_density,
            lambda eta: -_logistic_density(eta) * np.tanh(eta / 2),
        ),
        Link(
            "probit",
            special.ndtri,
            special.ndtr,
            _normal_density,
            lambda eta: -eta * _normal_density(eta),
        ),
        Link(
            "cloglog",
            lambda mu: np.log(-np.log1p(-mu)),
            lambda eta: -np.expm1(-_exp(eta)),
            lambda eta: _exp(eta) * np.exp(-_exp(eta)),
            lambda eta: _exp(eta) * np.exp(-_exp(eta)) * (1 - _exp(eta)),
        ),
        Link(
            "inverse",
            lambda mu: 1 / mu,
            lambda eta: 1 / eta,
            lambda eta: -1 / eta**2,
            lambda eta: 2 / eta**3,
        ),
    )
}


def through_link(link: Link, eta: Floats, se: Floats, critical: Floats | float) -> list[Floats]:
    """Return the mean, its standard error by the delta method, and the ends of its interval."""
    low, high = eta - critical * se, eta + critical * se
    lower, upper = np.sort([link.inverse(low), link.inverse(high)], axis=0)
    if link.name == "inverse":  # an interval for η that holds 0 leaves the mean unbounded
        unbounded = (low <= 0) & (high > 0)
        lower, upper = np.where(unbounded, upper, lower), np.where(unbounded, np.inf, upper)
    return [link.inverse(eta), np.abs(link.derivative(eta)) * se, lower, upper]
