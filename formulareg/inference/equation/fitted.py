"""The two sides of a fit's equation, and the fit as a polynomial."""

import ast
import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from formulareg.errors import FormularegError, check_whole, listing, warn
from formulareg.fitting.fit import Fit
from formulareg.fitting.links import IDENTITY
from formulareg.fitting.nonlinear.fit import NonlinearFit
from formulareg.fitting.nonlinear.problem import parameters_of
from formulareg.inference.equation.digits import (
    FLOAT_DIGITS,
    MOST_DIGITS,
    digits_needed,
    measure,
    rounded,
)
from formulareg.inference.equation.powers import Expansion, Polynomial, Symbol, monomial_tree
from formulareg.inference.equation.trees import call, curve_tree, equals, indexed, number, tree_of

MOST_CURVES = 1000
_CANCELS = (
    "The powers cancel in more digits than float64 holds. Compute with predict(), or make a column "
    "that is measured from the middle of its range, and fit that."
)


class Sides(NamedTuple):
    """An equation whose right side is the sum of `terms`. It holds where the `conditions` do."""

    left: ast.expr
    terms: list[ast.expr]
    conditions: list[ast.expr]


def equations(fit: Fit, digits: int | None) -> tuple[list[Sides], list[str]]:
    """Return a fit's equation, or one for each group of a curve, and what a reader must know."""
    if digits is not None:
        check_whole("digits", digits, 1, MOST_DIGITS)
        digits = int(digits)
    if isinstance(fit, NonlinearFit):
        return _curves(fit, digits), list(fit.cautions())
    powers, symbols, needed = _plain_powers(fit, "equation()")
    terms = [
        monomial_tree(monomial, symbols, number(rounded(value, digits or needed)))
        for monomial, value in powers.items()
        if value
    ]
    notes = [_CANCELS] if needed > FLOAT_DIGITS else []
    if digits and digits < needed:
        notes = [f"It takes {needed} digits to reproduce the fit."]
    if aliased := fit.estimates.aliased:
        notes.append(f"Aliased, and so left out: {listing(aliased, most=8, quote=False)}.")
    if fit.absorption:
        notes.append("fixed_effects() gives the absorbed effects.")
    return [Sides(_left(fit), [*terms, *_other_terms(fit)] or [number(0)], [])], notes


def polynomial(fit: Fit) -> np.polynomial.Polynomial:
    """Return the fit, on the scale of its link, as a polynomial in its one column."""
    if isinstance(fit, NonlinearFit):
        expansion, needed = Expansion(fit), 0
        (_, curve), *groups = _curve_trees(fit, [number(v) for v in fit.all_values.tolist()])
        powers, symbols = expansion.of(curve), expansion.symbols
    else:
        (powers, symbols, needed), groups = _plain_powers(fit, "polynomial()"), []
    trees = [symbols[position].tree for position in set(itertools.chain(*powers))]
    is_plain = all(isinstance(tree, ast.Name) for tree in trees)
    if not is_plain or len(fit.design.predictors) > 1 or groups or any(_other_terms(fit)):
        raise FormularegError(
            "polynomial() needs a fit that is a polynomial in one column and nothing else, such as "
            "'y ~ poly(x, 3)'. For any other fit, see equation()."
        )
    if needed > FLOAT_DIGITS:
        warn(_CANCELS)
    coefficients = np.zeros(max(map(len, powers), default=0) + 1)
    for monomial, value in powers.items():
        coefficients[len(monomial)] = value
    name = "".join(fit.design.predictors)
    return np.polynomial.Polynomial(coefficients, symbol=name if name.isidentifier() else "x")


def _plain_powers(fit: Fit, purpose: str) -> tuple[Polynomial, list[Symbol], int]:
    """Return the linear predictor, lowest powers first, and the digits that it needs.

    A coefficient that is only rounding is 0.
    """
    if fit.is_separated:
        raise FormularegError(
            f"{purpose} has no numbers to give: the outcomes are separated, so some coefficients "
            'are infinite. Fit with method="firth".'
        )
    expansion = Expansion(fit)
    powers, symbols = expansion.linear_predictor(), expansion.symbols
    order = sorted(powers, key=lambda one: (len(set(one)), sorted(set(one)), len(one)))
    powers = {monomial: powers[monomial] for monomial in order}
    used = set(itertools.chain(*powers))
    sizes = measure(fit, [one if j in used else Symbol(one.tree) for j, one in enumerate(symbols)])
    if sizes is None:
        return powers, symbols, FLOAT_DIGITS
    greatest = [Fraction(size) for size in sizes.greatest]
    by_term = [Fraction(math.prod(greatest[j] for j in monomial)) for monomial in powers]
    needed = digits_needed(list(powers.values()), by_term, sizes.tolerance)
    for (monomial, value), size in zip(list(powers.items()), by_term, strict=True):
        if abs(value) * size < sizes.rounding:
            powers[monomial] = Fraction()
    return powers, symbols, needed


def _left(fit: Fit) -> ast.expr:
    """Return the response; for a generalised linear model, the link of its mean."""
    response = fit.design.response
    left = tree_of(fit.design, response)
    if fit.has_normal_errors:
        return left
    if response.categorical:
        left = equals(left, response.levels[-1])
    left = call("P" if fit.is_binomial else "E", left)
    if fit.link.name == "inverse":
        return ast.BinOp(number(1), ast.Div(), left)
    return left if fit.link is IDENTITY else call(fit.link.name, left)


def _other_terms(fit: Fit) -> Iterator[ast.expr]:
    """Yield the terms that have no coefficient: offsets and absorbed effects."""
    columns = fit.offset_columns
    if "offset" in columns:
        yield ast.Name(columns["offset"])
    if "exposure" in columns:
        yield call("log", ast.Name(columns["exposure"]))
    for name in fit.absorption.names if fit.absorption else ():
        yield indexed(ast.Name("effect"), name)


def _curves(fit: NonlinearFit, digits: int | None) -> list[Sides]:
    """Put the parameters' values in a curve. Those that were fixed keep all their digits."""
    estimated = dict(zip(fit.columns.names, map(Fraction, fit.estimates.values), strict=True))
    if digits is None:
        sizes = measure(fit, [])
        assert sizes is not None
        # At a bound of the curve's domain a derivative may be infinite.
        greatest = [Fraction(size) for size in np.nan_to_num(sizes.greatest, posinf=0)]
        digits = digits_needed(list(estimated.values()), greatest, sizes.tolerance)
    values = [
        number(rounded(estimated[one.label], digits) if one.label in estimated else value)
        for one, value in zip(parameters_of(fit.design), fit.all_values.tolist(), strict=True)
    ]
    return [Sides(_left(fit), [curve], group) for group, curve in _curve_trees(fit, values)]


def _curve_trees(
    fit: NonlinearFit, values: list[ast.Constant]
) -> Iterator[tuple[list[ast.expr], ast.expr]]:
    """Yield each combination of the levels by which parameters differ, with its curve."""
    design, parameters = fit.design, parameters_of(fit.design)
    factors = {one.by: design.factors[one.by] for one in parameters if one.by}
    counts = [len(factor.levels) for factor in factors.values()]
    if math.prod(counts) > MOST_CURVES:
        raise FormularegError(
            f"The groups make {math.prod(counts):,} equations, and the limit is {MOST_CURVES:,}. "
            "Read their numbers in params."
        )
    for cell in itertools.product(*map(range, counts)):
        levels = dict(zip(factors, cell, strict=True))
        own: dict[str, ast.expr] = {
            one.name: value
            for one, value in zip(parameters, values, strict=True)
            if one.by is None or levels[one.by] == one.level
        }
        conditions: list[ast.expr] = [
            equals(tree_of(design, factor), factor.levels[levels[key]])
            for key, factor in factors.items()
        ]
        yield conditions, curve_tree(design, own)
