"""The derivative of an expression of the formula along one of the columns that it reads."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from formulareg.data.dataset import Dataset
from formulareg.data.variable import Variable
from formulareg.design.sample import Sample
from formulareg.errors import quietly
from formulareg.formula.evaluation import Binding
from formulareg.formula.learning import Learning
from formulareg.inference.effects.reference_grid import from_numbers
from formulareg.linalg.arrays import EPSILON, Floats, Ints


def spread_of(sample: Sample, name: str) -> float:
    """Return the size of a usual change in a variable."""
    numbers = sample.used(sample.variables[name].numbers)
    return float(
        np.nanstd(numbers[:: len(numbers) // _CHUNK + 1]) or np.nanmax(np.abs(numbers)) or 1
    )


def factor_derivative(sample: Sample, key: str, name: str) -> Floats:
    """Return the derivative of each column of factor `key` with respect to variable `name`."""
    design, variable = sample.design, sample.variables[name]
    expression = design.formula.expression(key)
    factor = design.factor(key)
    if expression.bare:
        return np.ones((1, len(sample)))
    positions = sample.positions_of()
    others = [n.label for n in expression.names if n.label in design.variables and n.label != name]

    def evaluate(values: Floats, rows: Ints) -> Floats:
        variables = {other: sample.variables[other].take(positions[rows]) for other in others}
        variables[name] = Variable(name, from_numbers(values, variable))
        table = Dataset.of(variables, pd.RangeIndex(len(rows)))
        learning = Learning(factor.learned, None, table.index, frozen=True)
        result = Binding(expression, design.names_in(table)).evaluate(learning, with_options=False)
        return np.ascontiguousarray(result.variable.numbers.reshape(len(rows), -1).T)

    numbers, result = sample.used(variable.numbers), np.zeros((factor.width, len(sample)))
    present = ~np.isnan(numbers)  # as under fillna(), a missing value cannot change
    positions = positions[present]
    spread = spread_of(sample, name)
    # A step past the last row makes a spline warn that it is extrapolated.
    with quietly():
        result[:, present] = derivative(evaluate, numbers[present], spread, factor.width)
    return result


# Given values and the rows that they replace, it returns one row for each of its results.
RowFunction = Callable[[Floats, Ints], Floats]

_CHUNK = 2**15
_ROUNDS = 40
# Neither is a round number, so that no run of steps is in time with a periodic function.
_FIRST_STEP, _SHRINK = 0.0437, 3.17
_AIM, _ENOUGH = 1e-9, 1e-5  # relative errors: at which to stop, and the most that is accepted
# Two points, in steps from x, and the order of their error. The one-sided pairs are for points at
# a jump, or at the edge of the function's domain.
_STENCILS = ((-1, 1, 2), (1, 2, 1), (-2, -1, 1))


def derivative(function: RowFunction, x: Floats, spread: float, width: int) -> Floats:
    """Differentiate `width` results at each `x`, whose usual variation is `spread`.

    The derivative is NaN where it is not finite. At a kink it is the mean of both sides'.
    """
    result = np.full((width, len(x)), np.nan)
    with np.errstate(all="ignore"):
        for start in range(0, len(x), _CHUNK):
            rows = np.arange(start, min(start + _CHUNK, len(x)))
            for stencil in _STENCILS:
                if len(rows):
                    result[:, rows] = _richardson(function, x[rows], rows, spread, stencil, width)
                    rows = rows[np.isnan(result[0, rows])]
    return result


def _richardson(
    function: RowFunction,
    x: Floats,
    rows: Ints,
    spread: float,
    stencil: tuple[int, int, int],
    width: int,
) -> Floats:
    """Richardson extrapolation: shrink the step until two estimates agree, or rounding prevails."""
    below, above, order = stencil
    best, least_error = np.full((width, len(x)), np.nan), np.full(len(x), np.inf)
    active, slope, estimate = np.arange(len(x)), best.copy(), best.copy()
    for attempt in range(_ROUNDS):
        step = (x + spread * _FIRST_STEP / _SHRINK**attempt) - x
        low, high = function(x + below * step, rows), function(x + above * step, rows)
        coarse, slope = slope, (high - low) / ((above - below) * step)
        previous, estimate = estimate, slope + (slope - coarse) / (_SHRINK**order - 1)
        if attempt < 2:
            continue
        size, change = np.abs(estimate).max(axis=0), np.abs(estimate - previous).max(axis=0)
        rounding = 8 * EPSILON * np.abs(high).max(axis=0) / step
        converged = change <= _AIM * size + rounding
        # Two estimates that are mostly rounding agree by that test, but say nothing.
        is_clear = rounding <= _ENOUGH * np.maximum(size, np.abs(high).max(axis=0) / spread)
        is_good = is_clear & (converged | (change <= _ENOUGH * size))
        better = is_good & (change + rounding < least_error[active])
        best[:, active[better]] = estimate[:, better]
        least_error[active[better]] = (change + rounding)[better]
        unfinished = ~(converged | (rounding > least_error[active])) & (step > 0)
        if not unfinished.any():
            break
        active, x, rows = active[unfinished], x[unfinished], rows[unfinished]
        slope, estimate = slope[:, unfinished], estimate[:, unfinished]
    return best
