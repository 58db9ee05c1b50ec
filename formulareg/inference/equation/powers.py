"""Multiply a fit out into plain powers of its columns.

The arithmetic is in exact fractions, so that no digits are lost however much cancels. Whatever is
not a polynomial, such as ``log(x)`` or the indicator of a level, is a *symbol*, and stays whole.
"""

import ast
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from formulareg.design.factor import Factor
from formulareg.fitting.fit import Fit
from formulareg.formula.transforms import HIGHEST_DEGREE, Recurrence
from formulareg.inference.equation.trees import (
    Orthogonal,
    days_since,
    equals,
    indexed,
    tree_of,
)
from formulareg.linalg.arrays import Floats

Monomial = tuple[int, ...]  # the positions of its symbols, in order, and repeated for a power
Polynomial = dict[Monomial, Fraction]
_MOST_TERMS = 1000  # a power of a sum that would have more is not multiplied out
_ONE: Polynomial = {(): Fraction(1)}


def combined(terms: Iterable[tuple[float | Fraction, Polynomial]]) -> Polynomial:
    """Return a sum of multiples of polynomials."""
    result: Polynomial = defaultdict(Fraction)
    for multiple, polynomial in terms:
        for monomial, coefficient in polynomial.items():
            result[monomial] += Fraction(multiple) * coefficient
    return {monomial: coefficient for monomial, coefficient in result.items() if coefficient}


def product(first: Polynomial, second: Polynomial) -> Polynomial:
    """Return the product of two polynomials."""
    return combined(
        (multiple, {tuple(sorted(monomial + other)): value for other, value in second.items()})
        for monomial, multiple in first.items()
    )


class Symbol(NamedTuple):
    """A quantity that is not multiplied out.

    It is a `column` of a `factor`, or else a part of its expression. An indicator has no factor.
    """

    tree: ast.expr
    factor: Factor | None = None
    column: int | None = None


class Expansion:
    """Turns a fit's expressions into polynomials, and lists their `symbols`."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.design = fit, fit.design
        self.symbols: list[Symbol] = []
        self._positions: dict[str, int] = {}

    def linear_predictor(self) -> Polynomial:
        """Return X b, in which an aliased coefficient counts as 0."""
        columns = self.design.columns
        values = np.zeros(columns.layout.size)
        values[self.fit.columns.working] = np.nan_to_num(self.fit.estimates.values)
        numeric = {
            key: self._columns(factor)
            for key, factor in self.design.factors.items()
            if not factor.categorical
        }
        terms: list[tuple[float, Polynomial]] = []
        for subterm, factors in zip(columns.subterms[:-1], columns.products, strict=False):
            variable = reduce(product, (numeric[key][k] for key, k in factors), _ONE)
            own, coding = values[subterm.columns], subterm.coding
            own = coding.by_cell(own) if coding else own
            keys = columns.crossings[subterm.factors] if coding else ()
            is_contrast = coding is not None and coding.matrix is not None
            for value, indicator in self._cells(keys, own, from_first=is_contrast):
                terms.append((value, product(variable, indicator)))
        return combined(terms)

    def _cells(
        self, keys: tuple[str, ...], values: Floats, *, from_first: bool
    ) -> Iterator[tuple[float, Polynomial]]:
        """Yield each cell's value and indicator; or its difference `from_first` levels."""
        factors = [self.design.factors[key] for key in keys]
        table = values.reshape([len(factor.levels) for factor in factors], order="F")
        for axis in range(table.ndim if from_first else 0):
            along = table.swapaxes(0, axis)
            along[1:] -= along[0]
        trees = [tree_of(self.design, factor) for factor in factors]
        for cell in np.argwhere(table).tolist():
            indicators = [
                self._symbol(Symbol(_indicator(tree, factor.levels[level])))
                for tree, factor, level in zip(trees, factors, cell, strict=True)
                if level or not from_first
            ]
            yield float(table[tuple(cell)]), reduce(product, indicators, _ONE)

    def _columns(self, factor: Factor) -> list[Polynomial]:
        """Return each column of a numeric factor."""
        tree = tree_of(self.design, factor)
        match tree:
            case ast.Call(ast.Name("poly"), [x, *_]) if "poly" not in self.design.constants:
                return self._poly(tree, self._in_days(x, factor), factor.width)
        if factor.width > 1:
            return [self._symbol(Symbol(indexed(tree, k), factor, k)) for k in range(factor.width)]
        return [self._parts(tree, factor) or self._symbol(Symbol(tree, factor, 0))]

    def _poly(self, call: ast.expr, x: Polynomial, degree: int) -> list[Polynomial]:
        if isinstance(call, Orthogonal):
            return _orthogonal(x, call.recurrence)
        return [reduce(product, [x] * power) for power in range(1, degree + 1)]

    def _in_days(self, tree: ast.expr, factor: Factor | None) -> Polynomial:
        """Expand the argument of a transform, which counts dates from 1970."""
        if isinstance(tree, ast.Name) and self.design.variables.get(tree.id) == "date":
            days = ast.copy_location(days_since(tree, "1970-01-01"), tree)
            return self._symbol(Symbol(days, factor))
        return self.of(tree, factor)

    def of(self, tree: ast.expr, factor: Factor | None = None) -> Polynomial:
        """Return a tree as a polynomial. It is part of the expression of any `factor`."""
        found = self._parts(tree, factor)
        return self._symbol(Symbol(tree, factor)) if found is None else found

    def _parts(self, tree: ast.expr, factor: Factor | None) -> Polynomial | None:
        """Multiply out a tree's last operation, if that keeps it a polynomial."""
        match tree:
            case ast.Constant(int() | float() as value) if math.isfinite(value):
                return {(): Fraction(value)}
            case Orthogonal(ast.Name("center" | "standardize" | "scale" as name), [x]) if (
                not tree.keywords
            ):
                known = tree.recurrence
                centred = _less_level(self._in_days(x, factor), known, 0)
                scale = 1 if name == "center" else Fraction(float(known.steps[0]))
                return combined([(1 / Fraction(scale), centred)])
            case ast.Call(ast.Name("square"), [x], []):
                return self._parts(ast.BinOp(x, ast.Pow(), ast.Constant(2)), factor)
            case ast.Call(ast.Name("power" | "pow"), [x, exponent], []):
                return self._parts(ast.BinOp(x, ast.Pow(), exponent), factor)
            case ast.Call(ast.Attribute(x, "pow"), [exponent], []):
                return self._parts(ast.BinOp(x, ast.Pow(), exponent), factor)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, x):
                return combined([(-1 if isinstance(sign, ast.USub) else 1, self.of(x, factor))])
            case ast.BinOp(left, operator, right) if self._reads_numbers(tree):
                return _arithmetic(self.of(left, factor), operator, self.of(right, factor))
        return None

    def _reads_numbers(self, tree: ast.BinOp) -> bool:
        """Tell whether operands are plain numbers: a difference of dates, say, must stay whole."""
        kinds = self.design.variables
        names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
        return all(kinds.get(name, "number") == "number" for name in names)

    def _symbol(self, symbol: Symbol) -> Polynomial:
        position = self._positions.setdefault(ast.dump(symbol.tree), len(self.symbols))
        if position == len(self.symbols):
            self.symbols.append(symbol)
        return {(position,): Fraction(1)}


def _indicator(tree: ast.expr, level: object) -> ast.expr:
    return tree if level is True and isinstance(tree, ast.Compare) else equals(tree, level)


def _arithmetic(left: Polynomial, operator: ast.operator, right: Polynomial) -> Polynomial | None:
    constant = right.get((), Fraction()) if right.keys() <= {()} else None
    match operator:
        case ast.Add() | ast.Sub():
            return combined([(1, left), (1 if isinstance(operator, ast.Add) else -1, right)])
        case ast.Mult() if len(left) * len(right) <= _MOST_TERMS:
            return product(left, right)
        case ast.Div() if constant:
            return combined([(1 / constant, left)])
        case ast.Pow() if constant is not None and constant in range(HIGHEST_DEGREE + 1):
            power = int(constant)
            if math.comb(max(len(left), 1) + power - 1, power) <= _MOST_TERMS:
                return reduce(product, [left] * power, _ONE)
    return None


def _less_level(x: Polynomial, known: Recurrence, k: int) -> Polynomial:
    return combined([(1, x), (-float(known.centre), _ONE), (-float(known.levels[k]), _ONE)])


def _orthogonal(x: Polynomial, known: Recurrence) -> list[Polynomial]:
    """Run the three-term recurrence of orthogonal polynomials on the polynomial `x`."""
    found: list[Polynomial] = [{}, {(): Fraction(known.size**-0.5)}]
    steps = [Fraction(), *map(Fraction, known.steps.tolist())]
    for k, step in enumerate(steps[1:]):
        raised = product(_less_level(x, known, k), found[-1])
        found.append(combined([(1 / step, raised), (-steps[k] / step, found[-2])]))
    return found[2:]


def monomial_tree(monomial: Monomial, symbols: list[Symbol], coefficient: ast.expr) -> ast.expr:
    """Return the tree of a coefficient times some powers."""
    for position, power in Counter(monomial).items():
        base = symbols[position].tree
        raised = base if power == 1 else ast.BinOp(base, ast.Pow(), ast.Constant(power))
        coefficient = ast.BinOp(coefficient, ast.Mult(), raised)
    return coefficient
