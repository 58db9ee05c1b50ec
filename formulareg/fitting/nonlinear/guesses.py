"""Draw values of the parameters at random, on the scales of the data, whatever their units."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from formulareg.fitting.nonlinear.curve import COMPARISONS
from formulareg.fitting.nonlinear.problem import Problem
from formulareg.linalg.arrays import Floats

_SAME_UNITS = ("add", "subtract", "maximum", "minimum", *COMPARISONS)
_POWERS = {"positive": 1, "negative": 1, "absolute": 1, "square": 2, "sqrt": 0.5}


class Guesses:
    """Draws values for a problem. `known` has those that are given, and NaN for the others."""

    def __init__(self, problem: Problem, known: Floats, rng: np.random.Generator) -> None:
        self.bounds, self.rng = problem.bounds, rng
        # What matters of years from 1990 to 2020 may be their size, or their spread.
        data = {i: _finite(v) for i, v in problem.curve.data_values(problem.numbers).items()}
        self.log_sizes = np.array(
            [_log_sizes(problem, known, data, measure) for measure in (_magnitude, np.std)]
        )
        self.columns = np.array([*data.values()] * 3 + [problem.response])

    def draw(self, count: int) -> Floats:
        """Return `count` sets of values, one to a row, within the bounds."""
        rng, shape = self.rng, (count, self.bounds.shape[1])
        natural = np.exp(np.where(rng.random(shape) < 0.5, *self.log_sizes))
        column = rng.integers(len(self.columns), size=shape)
        first, second = self.columns[column, rng.integers(self.columns.shape[1], size=(2, *shape))]
        location = first + rng.random(shape) ** 2 * (second - first)
        sizes = np.array([_magnitude(values) or 1.0 for values in self.columns])
        any_size = sizes[column] ** rng.integers(-1, 2, size=shape)
        spread = rng.choice([1, 1, -1], shape) * 10 ** rng.normal(0, 0.9, shape)
        kind = rng.choice(3, shape, p=[0.65, 0.23, 0.12])
        values = np.choose(kind, [natural * spread, location, any_size * spread])

        lower, upper = self.bounds
        reflected = np.where(values < lower, lower + abs(values), upper - abs(values))
        between = lower + rng.random(shape) * (upper - lower)
        inside = np.where(np.isfinite(between), between, reflected)
        return np.where((values < lower) | (values > upper), inside, values)


def _finite(values: Floats) -> Floats:
    """Put another row's value in place of the logarithm of 0."""
    is_finite = np.isfinite(values)
    return np.where(is_finite, values, values[is_finite.argmax()])


def _magnitude(values: Floats) -> float:
    return float(np.abs(values).mean())


def _log_sizes(
    problem: Problem, known: Floats, data: dict[int, Floats], measure: Callable[[Floats], float]
) -> Floats:
    """Find the logarithm of each parameter's natural size, by dimensional analysis.

    Terms that are added are of a size, the argument of exp or sin is near 1, and the mean is as
    large as the response. In logarithms these are linear equations, solved by least squares.
    """
    names = list(problem.curve.formula.parameters)
    equations = np.array(list(_equations(problem, names, known, data, measure)))
    equations = equations[np.isfinite(equations).all(axis=1)]
    equations = np.vstack([equations, np.zeros(len(names) + 1)])
    found = np.linalg.lstsq(equations[:, :-1], -equations[:, -1], rcond=1e-9)[0]
    owners = [names.index(parameter.name) for parameter in problem.parameters]
    return np.asarray(found[owners].clip(-300, 300))


def _equations(
    problem: Problem,
    names: list[str],
    known: Floats,
    data: dict[int, Floats],
    measure: Callable[[Floats], float],
) -> Iterator[Floats]:
    """Yield combinations of the log sizes and of 1 that should be 0; NaN where nothing is known."""
    basis, curve = list[Floats](np.eye(len(names) + 1)), problem.curve
    given = {p.name: value for p, value in zip(problem.parameters, known, strict=True)}

    def constant(size: object) -> Floats:
        return basis[-1] * (math.log(abs(size)) if isinstance(size, float) and size else math.nan)

    sizes: list[Floats] = []
    for position, (step, operation) in enumerate(zip(curve.steps, curve.operations, strict=True)):
        own, size = [sizes[i] for i in step.arguments], constant(None)
        if step.kind == "parameter":
            is_known = abs(given[step.what]) > 0
            size = constant(given[step.what]) if is_known else basis[names.index(step.what)]
        elif position in data or step.kind == "literal":
            size = constant(measure(data[position]) if position in data else step.what)
        elif operation in _SAME_UNITS or operation == "where":
            yield own[-2] - own[-1]
            size = constant(1.0) if operation in COMPARISONS else own[-1 - np.isnan(own[-1][0])]
        elif operation in ("multiply", "divide"):
            size = own[0] + own[1] if operation == "multiply" else own[0] - own[1]
        elif operation in _POWERS:
            size = own[0] * _POWERS[operation]
        elif (
            operation == "power" and (exponent := curve.steps[step.arguments[1]]).kind == "literal"
        ):
            size = own[0] * exponent.what
        elif operation == "power":
            yield own[1]
            yield own[0] / 100  # a hint for (x / c)**b, which gives way to any other equation
        elif operation:
            yield own[0] / (100 if operation.startswith("log") else 1)
            size = constant(1.0)
        sizes.append(size)
    yield sizes[-1] - constant(measure(problem.response))
