"""A curve with its rows: the residuals and the gradient at any values of the parameters."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formulareg.design.columns import RESPONSE
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError
from formulareg.fitting.nonlinear.curve import Curve
from formulareg.formula.curve import CurveFormula
from formulareg.linalg.arrays import Floats, Ints

_BLOCK_ROWS = 2**13  # so that every step's values stay in the processor's cache


class Parameter(NamedTuple):
    """One number to estimate: a name of the formula, or its value at one `level` of a factor."""

    label: str
    name: str
    by: str | None = None
    level: int = 0


def parameters_of(design: Design) -> tuple[Parameter, ...]:
    """List a design's parameters as they are first written, each with its levels together."""
    assert isinstance(design.formula, CurveFormula)
    found: list[Parameter] = []
    for name, by in design.formula.parameters.items():
        if by is None:
            found.append(Parameter(name, name))
        else:
            levels = enumerate(design.factors[by].levels)
            found += [Parameter(f"{name}[{level}]", name, by, code) for code, level in levels]
    return tuple(found)


@dataclass(frozen=True, eq=False)
class Problem:
    """What least squares needs. Values θ are a vector by parameter, or several, one to a row.

    Trial values may overflow, and so whoever tries them silences NumPy's warnings.

    Attributes
    ----------
    numbers, codes
        The factors that the curve computes with, and those by which parameters differ.
    root_weights
        The square roots of the weights, if there are any.
    bounds
        The parameters' lower bounds, and below them the upper.
    """

    curve: Curve
    parameters: tuple[Parameter, ...]
    bounds: Floats
    numbers: dict[str, Floats]
    codes: dict[str, NDArray[Any]]
    response: Floats
    root_weights: Floats | None

    @classmethod
    def of(cls, curve: Curve, sample: Sample, bounds: Floats) -> "Problem":
        """Gather a sample's rows. New ones have a response of 0."""
        formula, weights = curve.formula, sample.row_weights()
        used = [step.what for step in formula.steps if step.kind == "factor"]
        return cls(
            curve,
            parameters_of(sample.design),
            bounds,
            {key: _numbers(sample, key) for key in used},
            {key: sample.used(sample.values[key]) for key in formula.parameters.values() if key},
            sample.response() if RESPONSE in sample.values else np.zeros(len(sample)),
            None if weights is None else np.sqrt(weights),
        )

    def __len__(self) -> int:
        return len(self.response)

    def take(self, rows: slice | Ints) -> "Problem":
        """Return the same problem for some of the rows."""
        return replace(
            self,
            numbers={key: values[rows] for key, values in self.numbers.items()},
            codes={key: values[rows] for key, values in self.codes.items()},
            response=self.response[rows],
            root_weights=None if self.root_weights is None else self.root_weights[rows],
        )

    def thinned(self, most: int) -> "Problem":
        """Return the problem for at `most` so many rows, drawn at random."""
        if len(self) <= most or not self.curve.is_by_row:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(len(self), most, replace=False)))

    def blocks(self) -> Iterator["Problem"]:
        """Yield the problem for each block of rows."""
        if len(self) <= _BLOCK_ROWS or not self.curve.is_by_row:
            yield self
        else:
            for start in range(0, len(self), _BLOCK_ROWS):
                yield self.take(slice(start, start + _BLOCK_ROWS))

    def unweighted(self) -> "Problem":
        """Return the problem without its weights."""
        return replace(self, root_weights=None)

    @cached_property
    def response_squares(self) -> float:
        """The weighted sum of the response's squares."""
        scaled = self.response if self.root_weights is None else self.response * self.root_weights
        return float(scaled @ scaled)

    @cached_property
    def is_bounded(self) -> bool:
        """Whether any parameter has a bound."""
        return bool(np.isfinite(self.bounds).any())

    def positions(self, names: Collection[str]) -> Ints:
        """Return the positions of the parameters that have these names."""
        return np.flatnonzero([parameter.name in names for parameter in self.parameters])

    def by_name(self, values: Floats) -> dict[str, Any]:
        """Return each name's value, in a shape that broadcasts with the rows."""
        found: dict[str, Any] = {}
        for j, (_, name, by, level) in enumerate(self.parameters):
            if not by:
                found[name] = values[j] if values.ndim == 1 else values[:, j, None]
            elif level == 0:
                found[name] = values[..., j:][..., self.codes[by]]
        return found

    def linearised(self, values: Floats, free: Ints) -> Floats:
        """Return √W [J r] transposed: the derivative along each `free` parameter, then y − f(θ)."""
        if values.ndim > 1 and not self.curve.is_by_row:  # the user's function may not broadcast
            return np.array([self.linearised(one, free) for one in values])
        chosen = [self.parameters[j] for j in free.tolist()]
        wanted = {parameter.name for parameter in chosen}
        mean, derivatives = self.curve.evaluate(self.by_name(values), self.numbers, wanted)
        if mean.shape[-1:] not in ((), (1,), self.response.shape) or mean.ndim > values.ndim:
            raise DataError("The right side must give one number for each row.")
        result = np.empty((*values.shape[:-1], len(free) + 1, len(self.response)))
        for row, (_, name, by, level) in enumerate(chosen):
            result[..., row, :] = derivatives[name]
            if by:
                result[..., row, self.codes[by] != level] = 0
        np.subtract(self.response, mean, out=result[..., -1, :])
        if self.root_weights is not None:
            result *= self.root_weights
        return result


def _numbers(sample: Sample, key: str) -> Floats:
    factor = sample.design.factors[key]
    if not factor.categorical and factor.width == 1:
        return sample.numbers(key)
    if factor.categorical and all(isinstance(level, bool | np.bool_) for level in factor.levels):
        return np.array(factor.levels, dtype=float)[sample.used(sample.values[key])]
    if factor.categorical:
        raise DataError(
            f"{key} holds labels, not numbers. To let a parameter differ by it, write a[{key}]; "
            f"for one level, write b * ({key} == {factor.levels[-1]!r})."
        )
    raise DataError(f"{key} has several columns. Give each its own parameter.")
