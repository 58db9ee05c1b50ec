"""Families of distributions from scipy.stats, with some parameters fixed and the others free."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from formulareg.errors import DataError, FormularegError, did_you_mean, listing
from formulareg.linalg.arrays import Floats, Ints

SCIPY_NAMES = {
    "normal": "norm",
    "poisson": "poisson",
    "exponential": "expon",
    "binomial": "binom",
    "geometric": "geom",
    "negative_binomial": "nbinom",
    "uniform": "uniform",
    "gamma": "gamma",
    "lognormal": "lognorm",
    "weibull": "weibull_min",
}
DIFFERENCE_STEP = 1e-5  # for derivatives, in the units of `Distribution.mover`
_OUR_NAMES = {theirs: ours for ours, theirs in SCIPY_NAMES.items()}


@dataclass(frozen=True, eq=False)
class Distribution:
    """A scipy.stats family and values of its parameters. Those in `free` are for estimating.

    With `limits`, it is truncated: conditional on a value between those two. The family is never
    frozen, which takes longer than most of the calls made on it.
    """

    name: str
    family: Any
    discrete: bool
    params: Mapping[str, Any] = field(default_factory=dict)
    free: tuple[str, ...] = ()
    frozen: bool = False
    limits: tuple[float, float] | None = None

    def at(self, **values: Any) -> Self:
        """Set some parameters. Columns of values make each method return a row for each."""
        return replace(self, params={**self.params, **values})

    def fixing(self, **values: float) -> Self:
        """Set some parameters, which then are no longer free."""
        return replace(self.at(**values), free=tuple(x for x in self.free if x not in values))

    def support(self) -> tuple[float, float]:
        """Return the outermost edges that a bin needs; NaN if the parameters are impossible."""
        low, high = map(float, self.family.support(**self.params))
        low, high = (low - 0.5, high + 0.5) if self.discrete else (low, high)
        return (max(low, self.limits[0]), min(high, self.limits[1])) if self.limits else (low, high)

    def truncated(self, low: float, high: float) -> Self:
        """Return the distribution of the values between two limits."""
        if self.name == "uniform" and self.free:  # it spans the data as it is
            return self
        result = replace(self, limits=(float(low), float(high)))
        if not self.free and not np.all(result._within_limits()):
            raise DataError(
                f"The {self.title} gives no values from {low:g} to {high:g}, so it cannot be "
                "truncated there. Check its parameters, and the units of the data."
            )
        return result

    def untruncated(self) -> Self:
        """Return the distribution without its limits."""
        return replace(self, limits=None)

    def known_support(self) -> tuple[float, float]:
        """Return the ends of the support, as far as they are known before estimating."""
        (low, high), free = self.untruncated().support(), self.free
        if "loc" in free or (free and math.isnan(low)):
            return -math.inf, math.inf
        if self.name == "uniform" and free:
            high = math.inf
        if self.discrete and any(self.at(**{x: 2.0}).support()[1] > high for x in free):
            high = math.inf  # a number of trials is still to be estimated
        return self.params.get("loc", 0.0) if "scale" in free and self.family.a > 0 else low, high

    @property
    def estimates_trials(self) -> bool:
        """Whether this is a binomial whose n is to be estimated."""
        return self.name == "binomial" and "n" in self.free

    @property
    def title(self) -> str:
        """The name in words, such as "truncated Poisson distribution"."""
        name = self.name.title() if self.name in ("poisson", "weibull") else self.name
        return f"{'truncated ' * bool(self.limits)}{name.replace('_', ' ')} distribution"

    def mover(self) -> Callable[[Floats], Self]:
        """Return a function that moves the free parameters by each row of a matrix.

        A positive parameter moves on the log scale and a probability on the logit scale, so any
        move is allowed. A move of 1 shifts the distribution by roughly a standard deviation.
        """
        low, median, high = self.quantiles(np.array([0.16, 0.5, 0.84]))
        spread = max((high - low) / 2, float(self.discrete))
        relative_spread = spread / max(abs(median - self.params.get("loc", 0.0)), spread)

        def along(name: str) -> Callable[[Floats], Any]:
            def allows(trial: float) -> bool:  # scipy does not publish the ranges of shapes
                return not math.isnan(self.at(**{name: trial}).support()[0])

            value = self.params[name]
            if name == "loc" or (name != "scale" and allows(-0.5)):
                return lambda x: value + x * (spread if name == "loc" else 1)
            if name == "scale" or (value >= 1 and name != "p") or allows(1.5):
                unit = relative_spread if name in ("scale", "mu") else 1
                return lambda x: value * np.exp(x * unit)
            return lambda x: special.expit(special.logit(value) + x * relative_spread)

        moves = list(enumerate((name, along(name)) for name in self.free))
        return lambda rows: self.at(**{name: move(rows[:, [i]]) for i, (name, move) in moves})

    def quantiles(self, levels: Floats) -> Floats:
        """Return the values below which these fractions of the distribution lie."""
        if self.limits:
            below, within, _ = self.untruncated().bin_probabilities(np.array(self.limits))
            return self.untruncated().quantiles(below + levels * within).clip(*self.limits)
        if self.discrete and self.name not in SCIPY_NAMES and hasattr(self.family, "pmf"):
            # scipy would search a tail such as Zipf's term by term, without end.
            values = self.support()[0] + 0.5 + np.arange(2000, dtype=float)
            if np.isfinite(values[0]):
                running = np.cumsum(self.family.pmf(values, **self.params))
                if running[-1] > 0.9:
                    return np.asarray(values[np.searchsorted(running[:-1], levels)])
        if self.name in SCIPY_NAMES:  # these never warn, so the filters of other threads are safe
            return np.asarray(self.family.ppf(levels, **self.params), dtype=float)
        # Some families complain of the far tails, where rough quantiles serve as well.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return np.asarray(self.family.ppf(levels, **self.params), dtype=float)

    def log_density(self, values: Floats) -> Floats:
        """Return the logarithm of the density, or of the probability of whole numbers."""
        method = self.family.logpmf if self.discrete else self.family.logpdf
        return np.asarray(method(values, **self.params) - np.log(self._within_limits()))

    def between(self, lower: Floats, upper: Floats) -> Floats:
        """Return the probability of each interval."""
        ends, place = np.unique(np.concatenate([lower, upper]), return_inverse=True)
        return self._differences(ends, *np.split(place, 2))

    def bin_probabilities(self, cuts: Floats) -> Floats:
        """Return the probabilities of the bins that `cuts` divide the whole line into."""
        ends = np.concatenate([[-np.inf], cuts, [np.inf]])
        return self._differences(ends, np.s_[:-1], np.s_[1:])

    def _within_limits(self) -> Floats | float:
        return self.untruncated().between(*np.array(self.limits)[:, None]) if self.limits else 1.0

    def _differences(self, ends: Floats, start: Ints | slice, end: Ints | slice) -> Floats:
        """Subtract within whichever tail keeps the digits."""
        ends = ends.clip(*self.limits) if self.limits else ends
        ends = np.floor(ends) if self.discrete else ends
        with np.errstate(all="ignore"):
            below, above = self.family.cdf(ends, **self.params), self.family.sf(ends, **self.params)
            rising = below[..., end] - below[..., start]
            falling = above[..., start] - above[..., end]
            differences = np.where(below[..., start] < 0.5, rising, falling).clip(min=0)
            return np.asarray(differences / self._within_limits())


def names_distribution(expected: object) -> bool:
    """Tell a distribution, or its name, from expected shares."""
    return isinstance(expected, str) or (
        hasattr(type(expected), "cdf") and hasattr(expected, "support")
    )


def read_distribution(given: Any, params: object) -> Distribution:
    """Return the distribution that a name or a scipy.stats object stands for."""
    from scipy import stats

    frozen: dict[str, Any] | None = None
    if isinstance(given, str):
        name = "_".join(given.casefold().replace("-", " ").split()).replace("log_n", "logn")
        if name not in SCIPY_NAMES and name not in _OUR_NAMES:
            raise FormularegError(
                f"There is no distribution named {given!r}.{did_you_mean(given, SCIPY_NAMES)} "
                f"Choose from {listing(SCIPY_NAMES, most=10)}, or pass one from scipy.stats."
            )
        family = getattr(stats, SCIPY_NAMES.get(name, name))
    elif isinstance(given, stats.rv_continuous | stats.rv_discrete):
        family = given
    elif hasattr(given, "dist") and hasattr(given, "kwds"):
        family = given.dist
        frozen = dict(zip(_parameter_names(family), given.args, strict=False)) | given.kwds
    elif hasattr(given, "icdf") and not isinstance(given, type) and params is None:
        # The newer classes of scipy.stats, such as Normal(mu=0, sigma=1).
        family = SimpleNamespace(
            cdf=given.cdf, sf=given.ccdf, ppf=given.icdf, support=given.support
        )
        discrete = any(base.__name__ == "DiscreteDistribution" for base in type(given).__mro__)
        return Distribution(str(given), family, discrete)
    else:
        raise FormularegError(
            "The distribution must be a name such as 'normal', or one from scipy.stats such as "
            f"stats.norm(0, 1); got {type(given).__name__}."
        )
    if frozen is not None and params is not None:
        raise FormularegError(
            "A frozen distribution has all its parameters already. Leave out params, or pass the "
            f"family, stats.{family.name}, to have the others estimated."
        )
    return _with_parameters(family, params if frozen is None else frozen, frozen is not None)


def _parameter_names(family: Any) -> list[str]:
    shapes = (family.shapes or "").replace(",", " ").split()
    return [*shapes, "loc"] if hasattr(family, "pmf") else [*shapes, "loc", "scale"]


def _with_parameters(family: Any, fixed: object, frozen: bool) -> Distribution:
    name, names = _OUR_NAMES.get(family.name, family.name), _parameter_names(family)
    if name == "vonmises":
        raise FormularegError(
            "stats.vonmises repeats along the whole line. Use stats.vonmises_line, with angles "
            "from −π to π about their mean direction."
        )
    fixed = {} if fixed is None else fixed
    if not isinstance(fixed, Mapping | pd.Series):
        raise FormularegError(f"params must be a dict, with keys from {listing(names)}.")
    fixed = dict(fixed.items())
    for key, value in fixed.items():
        if key not in names:
            raise FormularegError(
                f"The {name} distribution has no parameter {key!r}. As in scipy.stats, its "
                f"parameters are {listing(names)}."
            )
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise FormularegError(f"The parameter {key} must be one number; got {value!r}.")

    # Where the support has an end, that end stays put unless the user moves it.
    discrete, ends = hasattr(family, "pmf"), np.isfinite([family.a, family.b]).sum()
    anchored = [] if name == "uniform" else ["loc", "scale"][: max(ends, discrete)]
    shown = [key for key in names if key in fixed or key not in anchored]
    free = () if frozen else tuple(key for key in shown if key not in fixed)
    values = {key: float(fixed.get(key, 0.0 if key == "loc" else 1.0)) for key in shown}
    distribution = Distribution(name, family, discrete, values, free, frozen)
    if (not free or name in SCIPY_NAMES) and np.isnan(distribution.support()[0]):
        raise FormularegError(
            f"The {name} distribution cannot have the parameters {fixed}: see scipy.stats."
            f"{family.name} for their ranges."
        )
    return distribution
