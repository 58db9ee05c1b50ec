"""What the user says of the parameters: where they start, which are fixed, and their bounds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from formulareg.errors import FormularegError, did_you_mean, listing
from formulareg.fitting.nonlinear.problem import Parameter
from formulareg.linalg.arrays import Floats

_UNBOUNDED = -math.inf, math.inf
_EXAMPLES = {"start": "{'k': 0.1}", "fixed": "{'g': 9.81}", "bounds": "{'k': (0, None)}"}


@dataclass(frozen=True)
class Settings:
    """The options of `nls`. A key such as ``v`` covers every level, and ``v[treated]`` just one."""

    start: dict[str, float]
    fixed: dict[str, float]
    bounds: dict[str, tuple[float, float]]
    seed: int

    @classmethod
    def read(cls, start: Any, fixed: Any, bounds: Any, seed: object) -> "Settings":
        """Check the options as far as is possible without the data."""
        if not isinstance(seed, Integral) or int(seed) < 0:
            raise FormularegError(f"seed must be a whole number from 0; got {seed!r}.")
        return cls(
            {k: _number("start", k, v, math.nan) for k, v in _items("start", start)},
            {k: _number("fixed", k, v, None) for k, v in _items("fixed", fixed)},
            {k: _interval(k, v) for k, v in _items("bounds", bounds)},
            int(seed),
        )

    @property
    def names(self) -> set[str]:
        """The formula's names that some option mentions."""
        return {key.partition("[")[0] for key in (*self.start, *self.fixed, *self.bounds)}

    def check(self, parameters: Sequence[Parameter], columns: Sequence[str]) -> None:
        """Refuse a key that is no parameter, and a value outside its bounds."""
        known = dict.fromkeys(key for p in parameters for key in (p.name, p.label))
        for option in _EXAMPLES:
            for key in getattr(self, option).keys() - known:
                advice = did_you_mean(key, known)
                if key in columns:
                    advice = " It is a column of the data, so give the parameter another name."
                raise FormularegError(
                    f"{option}= names {key!r}, but the parameters are {listing(known, most=12)}."
                    f"{advice}"
                )
        for p in parameters:
            lower, upper = _given(self.bounds, p, _UNBOUNDED)
            value = _given(self.fixed, p, _given(self.start, p, math.nan))
            if value < lower or value > upper:
                raise FormularegError(
                    f"{p.label} is given as {value:g}, outside its bounds, {lower:g} to {upper:g}."
                )

    def held(self, parameters: Sequence[Parameter]) -> Floats:
        """Return each parameter's fixed value; NaN if it is estimated."""
        return np.array([_given(self.fixed, p, math.nan) for p in parameters])

    def known(self, parameters: Sequence[Parameter]) -> Floats:
        """Return each parameter's fixed or starting value; NaN if it has neither."""
        return np.array(
            [_given(self.fixed, p, _given(self.start, p, math.nan)) for p in parameters]
        )

    def limits(self, parameters: Sequence[Parameter]) -> Floats:
        """Return the lower bounds, and below them the upper."""
        return np.array([_given(self.bounds, p, _UNBOUNDED) for p in parameters]).T


def _given(option: Mapping[str, Any], parameter: Parameter, otherwise: Any) -> Any:
    return option.get(parameter.label, option.get(parameter.name, otherwise))


def _items(option: str, given: Any) -> list[tuple[str, Any]]:
    if given is not None and not isinstance(given, Mapping | pd.Series):
        raise FormularegError(
            f"{option}= is a dict by parameter, such as {_EXAMPLES[option]}; got {given!r}."
        )
    return [] if given is None else [(str(key), value) for key, value in given.items()]


def _number(option: str, key: str, value: object, default: float | None) -> float:
    if value is None and default is not None:
        return default
    if not isinstance(value, Real) or not (math.isfinite(value) or value == default):
        raise FormularegError(
            f"{option}= needs finite numbers, as in {_EXAMPLES[option]}; got {value!r} for {key}. "
            "For one level of a parameter, name it as in 'v[treated]'."
        )
    return float(value)


def _interval(key: str, given: Any) -> tuple[float, float]:
    if not isinstance(given, tuple | list | np.ndarray) or len(given) != 2:
        raise FormularegError(
            f"bounds= needs a pair for each parameter, as in {_EXAMPLES['bounds']}; got {given!r}."
        )
    lower = _number("bounds", key, given[0], -math.inf)
    upper = _number("bounds", key, given[1], math.inf)
    if lower >= upper:
        raise FormularegError(
            f"The lower bound of {key} must be below the upper; got {given!r}. To hold it at one "
            "value, use fixed=."
        )
    return lower, upper
