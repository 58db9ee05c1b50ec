"""How many digits an equation needs, so that it reproduces the fit.

Rounding a coefficient by δ moves the fit by at most |δ| times the greatest size of what it
multiplies. The digits are the fewest at which the sum of those bounds is negligible.
"""

import ast
from collections.abc import Sequence
from decimal import Context, Decimal
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from formulareg.design.rows import evaluate_rows
from formulareg.design.sample import Sample
from formulareg.fitting.fit import Fit
from formulareg.fitting.links import IDENTITY
from formulareg.fitting.nonlinear.fit import NonlinearFit
from formulareg.fitting.source import Detached
from formulareg.formula.evaluation import Binding
from formulareg.formula.expression import read_expression
from formulareg.inference.equation.powers import Symbol
from formulareg.linalg.arrays import Floats

FEWEST_DIGITS, FLOAT_DIGITS, MOST_DIGITS = 4, 15, 400
_OF_RANGE, _OF_RESIDUALS = 5e-4, 0.1  # the shares of these by which rounding may move the fit
_IF_EXACT = 1e-9  # the share of the range, if the residuals are smaller still
_OF_RATIO = 1e-3  # the same on a scale such as the logarithm's, where it is a relative error
_ROUNDING = 1e-14  # a smaller share of the fitted values is only rounding


class Sizes(NamedTuple):
    """The greatest size of each symbol or derivative, and two errors in the fitted values.

    A term that is smaller than `rounding` is 0, and an error within `tolerance` is negligible.
    """

    greatest: list[float]
    tolerance: float
    rounding: float


def measure(fit: Fit, symbols: list[Symbol]) -> Sizes | None:
    """Measure a linear predictor's symbols, or a curve's gradient; None if there are no rows."""
    if isinstance(fit.source, Detached):
        return None
    summarise = partial(_greatest, fit if fit.rows_in_memory else fit.detached(), symbols)
    found = fit.source.reduce(summarise, partial(np.max, axis=0))
    highest, negated_lowest, residual, *greatest = found.tolist()
    size, spread = max(highest, negated_lowest), highest + negated_lowest
    tolerance = _OF_RANGE * (spread or size)
    if fit.link is IDENTITY:
        tolerance = min(tolerance, max(_OF_RESIDUALS * residual, _IF_EXACT * spread))
    elif fit.link.name != "inverse":
        tolerance = min(tolerance, _OF_RATIO)
    return Sizes(greatest, max(tolerance, 100 * _ROUNDING * size), _ROUNDING * size)


def _greatest(fit: Fit, symbols: list[Symbol], sample: Sample) -> Floats:
    means = fit.means(sample)[0]
    columns = [fit.residuals_of(sample) if fit.link is IDENTITY else np.zeros(1)]
    if isinstance(fit, NonlinearFit):
        columns += list(fit.gradient(sample)[1].T)
    sizes = [np.nanmax(np.abs(column)) for column in columns]
    sizes += [np.nanmax(np.abs(_values(symbol, sample))) for symbol in symbols]
    return np.array([np.nanmax(means), -np.nanmin(means), *sizes])


def _values(symbol: Symbol, sample: Sample) -> Floats:
    tree, factor, column = symbol
    if factor is None:
        return np.ones(1)
    if column is not None:
        return sample.numbers(factor.name, column)
    design = sample.design
    code = ast.get_source_segment(design.formula.factors[factor.name].code, tree)
    part = read_expression(f"({code})")
    names = design.names_in(sample.table())
    every = np.arange(len(sample.all_index))
    unused = np.delete(every, sample.used(every))
    rows = evaluate_rows(
        [Binding(part, names)],
        sample.all_index,
        learned={part.name: factor.learned},
        exclude=unused,
    )
    return sample.used(rows.results[part.name].variable.numbers)


def rounded(value: Fraction, digits: int) -> Decimal:
    """Round a number to some significant digits, and drop any zeros at its end."""
    context = Context(prec=digits)
    return context.divide(value.numerator, value.denominator).normalize(context)


def digits_needed(values: Sequence[Fraction], sizes: Sequence[Fraction], tolerance: float) -> int:
    """Return the fewest digits for coefficients that multiply quantities of these sizes."""
    for digits in range(FEWEST_DIGITS, MOST_DIGITS):
        errors = (abs(Fraction(rounded(value, digits)) - value) for value in values)
        if sum(error * size for error, size in zip(errors, sizes, strict=True)) <= tolerance:
            break
    return digits
