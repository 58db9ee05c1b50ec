"""Undo a logarithm or a square root on the left of a formula."""

import ast
import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd

from formulareg.design.sample import Design
from formulareg.errors import FormularegError, check_choice
from formulareg.fitting.fit import Fit
from formulareg.formula.expression import read_expression
from formulareg.linalg.arrays import Floats

Values = TypeVar("Values", Floats, "pd.Series[float]")

_NATURAL_LOGS = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}
# Calls that mend some of a column's values, and leave its scale as it was.
_TIDYING = ("astype", "clip", "fillna", "mask", "maximum", "minimum", "replace", "round", "where")


class Line(NamedTuple):
    """The function ``slope * value + offset``."""

    slope: float = 1.0
    offset: float = 0.0

    def __call__(self, values: Values) -> Values:
        """Apply it."""
        return values * self.slope + self.offset


@dataclass(frozen=True)
class Inverse:
    """The original response is ``after(exp(before(response)))``, or the same with a square."""

    before: Line
    is_log: bool
    after: Line

    def median(self, fitted: Values) -> Values:
        """Return the plain inverse. A negative root stands for 0."""
        inner = self.before(fitted)
        with np.errstate(over="ignore"):
            plain = np.exp(inner) if self.is_log else np.maximum(inner, 0) ** 2
        return self.after(cast(Values, plain))

    def interval(self, fitted: Floats, se: Floats, critical: float) -> list[Floats]:
        """Return the median, its standard error by the delta method, and both ends."""
        inner = self.before(fitted)
        slope = np.exp(inner) if self.is_log else 2 * np.abs(inner)
        ends = np.sort([self.median(fitted + sign * critical * se) for sign in (-1, 1)], axis=0)
        return [self.median(fitted), abs(self.after.slope * self.before.slope) * slope * se, *ends]


def read_inverse(fit: Fit, back_transform: str) -> Inverse:
    """Find the inverse of the response's transform, or refuse."""
    check_choice("back_transform", back_transform, ("median", "mean", None))
    design = fit.design
    node, before = _undo_arithmetic(ast.parse(design.formula.response.code).body[0], design)
    name = ""
    if isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:
        name = ast.unparse(node.func).removeprefix("np.").removeprefix("numpy.")
        node = node.args[0]
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        name, node = "sqrt" if _constant(node.right, design) == 0.5 else "", node.left
    if name not in (*_NATURAL_LOGS, "sqrt") or name in design.constants:
        raise FormularegError(
            f"back_transform= undoes a logarithm or a square root, as in 'log(y) ~ x', but the "
            f"response is {design.response.name}. Leave it out to predict on that scale."
        )
    (node, after), base = _undo_arithmetic(node, design), _NATURAL_LOGS.get(name, 1.0)
    if name == "log1p":
        after = Line(after.slope, after.offset - after.slope)
    inverse = Inverse(Line(before.slope * base, before.offset * base), name != "sqrt", after)
    rest = read_expression(ast.unparse(node))
    columns = [read.label for read in rest.names if read.label in design.variables]
    if len(columns) > 1:  # a rate such as 1000 * y / z keeps its units, wherever the 1000 stands
        size = abs(after.slope)
        return replace(inverse, after=Line(after.slope / size, after.offset / size))
    is_tidied = isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_TIDYING)
    return inverse if rest.bare or is_tidied or not columns else _to_column(fit, inverse, *columns)


def _to_column(fit: Fit, inverse: Inverse, column: str) -> Inverse:
    """Find from the rows the constants that cannot be read off, as in ``log(y - y.min() + 1)``."""
    sample = fit.rows(f"back_transform= of {fit.design.response.name}")
    inner = replace(inverse, after=Line()).median(sample.response())
    target, low, high = (
        sample.used(sample.variables[column].numbers),
        inner.argmin(),
        inner.argmax(),
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = float((target[high] - target[low]) / (inner[high] - inner[low]))
        after = Line(slope, float(target[low] - slope * inner[low]))
        if np.allclose(after(inner), target, rtol=1e-9, atol=1e-9 * abs(after.offset)):
            return replace(inverse, after=after)
    raise FormularegError(
        f"back_transform= undoes one logarithm or square root, and constants, which does not lead "
        f"from {fit.design.response.name} back to {column}. Leave it out, and invert the "
        "predictions yourself."
    )


def _undo_arithmetic(node: ast.AST, design: Design) -> tuple[ast.AST, Line]:
    """Peel off sums and products with constants. Return the rest, and the way back to it."""
    slope, offset = 1.0, 0.0
    while True:
        match node:
            case ast.Expr(inner) | ast.Call(ast.Name("I"), [inner]):
                scale, shift = 1.0, 0.0
            case ast.UnaryOp(ast.USub(), inner):
                scale, shift = -1.0, 0.0
            case ast.BinOp(inner, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as op, other) if (
                number := _constant(other, design)
            ):
                scale = {ast.Mult: number, ast.Div: 1 / number}.get(type(op), 1.0)
                shift = {ast.Add: number, ast.Sub: -number}.get(type(op), 0.0)
            case ast.BinOp(other, ast.Add() | ast.Sub() | ast.Mult() as op, inner) if (
                number := _constant(other, design)
            ):
                scale = {ast.Mult: number, ast.Sub: -1.0}.get(type(op), 1.0)
                shift = 0.0 if isinstance(op, ast.Mult) else number
            case _:
                return node, Line(slope, offset)
        node, slope, offset = inner, slope / scale, (offset - shift) / scale


def _constant(node: ast.expr, design: Design) -> float | None:
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Name(name) if isinstance(design.constants.get(name), Real):
            return float(design.constants[name])
        case ast.BinOp(ast.Constant(int() as above), ast.Div(), ast.Constant(int() as below)):
            return above / below
    return None
