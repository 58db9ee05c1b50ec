"""Undo a logarithm or a square root on the left of a formula: for the median, or for the mean."""

import ast
import math
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd

from formulareg.design.sample import Design, Sample
from formulareg.errors import FormularegError, check_choice
from formulareg.fitting.fit import Fit
from formulareg.fitting.links import IDENTITY
from formulareg.formula.expression import read_expression
from formulareg.linalg.arrays import Floats, times_root_weights

Values = TypeVar("Values", Floats, "pd.Series[float]")

_MOST_NODES = 48  # with more distinct weights than this, the smearing is interpolated between some
_NATURAL_LOGS = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}
# Calls that change some of a column's values, and leave its scale as it was.
_KEEP_SCALE = frozenset("astype clip fillna mask nan_to_num replace round where".split())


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

    def transformed(self, original: Floats) -> Floats:
        """Return the response that has these values on the original scale."""
        plain = (original - self.after.offset) / self.after.slope
        inner = np.log(plain) if self.is_log else np.sqrt(plain)
        return np.asarray((inner - self.before.offset) / self.before.slope)

    def interval(self, fitted: Floats, se: Floats, critical: Floats | float) -> list[Floats]:
        """Return the median, its standard error by the delta method, and both ends."""
        inner = self.before(fitted)
        slope = np.exp(inner) if self.is_log else 2 * np.abs(inner)
        ends = np.sort([self.median(fitted + sign * critical * se) for sign in (-1, 1)], axis=0)
        return [self.median(fitted), abs(self.after.slope * self.before.slope) * slope * se, *ends]


def read_inverse(fit: Fit, back_transform: str) -> Inverse:
    """Find the inverse of the response's transform, or refuse."""
    check_choice("back_transform", back_transform, ("median", "mean", None))
    if fit.link is not IDENTITY:
        raise FormularegError(
            f"back_transform= undoes a transform on the left of a formula. This model has a "
            f"{fit.link.name} link, which scale= undoes by default. Leave back_transform out."
        )
    if back_transform == "mean" and fit.resists_outliers:
        raise FormularegError(
            'back_transform="mean" is not available for rlm(), since the outliers that it sets '
            'aside would decide the mean. Pass back_transform="median".'
        )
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
    node, after = _undo_arithmetic(node, design, is_inside=True)
    base = _NATURAL_LOGS.get(name, 1.0)
    if name == "log1p":
        after = Line(after.slope, after.offset - after.slope)
    inverse = Inverse(Line(before.slope * base, before.offset * base), name != "sqrt", after)
    rest = read_expression(ast.unparse(node))
    columns = [read.label for read in rest.names if read.label in design.variables]
    if len(columns) > 1:  # a rate such as 1000 * y / z keeps its units, wherever the 1000 stands
        size = abs(after.slope)
        return replace(inverse, after=Line(after.slope / size, after.offset / size))
    return inverse if rest.bare or not columns else _to_column(fit, inverse, *columns)


def _to_column(fit: Fit, inverse: Inverse, column: str) -> Inverse:
    """Find from the rows the constants that cannot be read off, as in ``log(y - y.min() + 1)``."""
    sample = fit.rows(f"back_transform= of {fit.design.response.name}")
    inner = replace(inverse, after=Line()).median(sample.response())
    target = sample.used(sample.variables[column].numbers)
    low, high = inner.argmin(), inner.argmax()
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


def _undo_arithmetic(
    node: ast.AST, design: Design, *, is_inside: bool = False
) -> tuple[ast.AST, Line]:
    """Strip sums and products with constants. Return the rest, and the line that undoes them.

    Inside the logarithm or root, also strip what only tidies values, as ``y.clip(lower=1)`` does.
    """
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
            case ast.Call() if is_inside and (tidied := _tidied(node, design)):
                inner, scale, shift = tidied, 1.0, 0.0
            case _:
                return node, Line(slope, offset)
        node, slope, offset = inner, slope / scale, (offset - shift) / scale


def _tidied(call: ast.Call, design: Design) -> ast.expr | None:
    """Return the argument whose scale a call is known to keep."""
    match call:
        case ast.Call(ast.Attribute(ast.Name("np" | "numpy"), name), arguments):
            if name in ("maximum", "minimum", "fmax", "fmin", "where"):  # one side is a number
                sides = [side for side in arguments[-2:] if _constant(side, design) is None]
                sides = [side for side in sides if ast.unparse(side) != "np.nan"]
                return sides[0] if len(sides) == 1 else None
            return arguments[0] if name in _KEEP_SCALE and arguments else None
        case ast.Call(ast.Attribute(owner, name)) if name in _KEEP_SCALE:
            return None if getattr(owner, "id", None) in design.constants else owner
        case ast.Call(ast.Name("round"), [value, *_]) if "round" not in design.constants:
            return value
    return None


def _constant(node: ast.expr, design: Design) -> float | None:
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Name(name) if isinstance(design.constants.get(name), Real):
            return float(design.constants[name])
        case ast.BinOp(ast.Constant(int() as above), ast.Div(), ast.Constant(int() as below)):
            return above / below
    return None


@dataclass(frozen=True)
class Smearing:
    """Duan's smearing estimate of the mean: the inverse, averaged over all the residuals.

    `moments` are the means of e, e², e³, e⁴, exp(e) and exp(2e), for the residuals e on the scale
    of the natural logarithm or of the root. They have a column for each row, or one for all.
    """

    inverse: Inverse
    moments: Floats
    count: int

    def mean(self, fitted: Values) -> Values:
        """Return the mean of the original response."""
        inner = self.inverse.before(fitted)
        first, second, _, _, mean_exp, _ = self.moments.squeeze()
        if self.inverse.is_log:
            return self.inverse.after(cast(Values, np.exp(inner) * mean_exp))
        root = np.maximum(inner, 0)
        return self.inverse.after(cast(Values, root * (root + 2 * first) + second))

    def interval(self, fitted: Floats, se: Floats, critical: Floats | float) -> list[Floats]:
        """Return the mean, its standard error and both ends, allowing for the smearing's error.

        By the delta method. `se` already holds the variance of the mean residual, so only the
        excess of the transformed residuals' variance is added.
        """
        before, after = self.inverse.before, self.inverse.after
        inner, se, mean = before(fitted), se * abs(before.slope), self.mean(fitted)
        _, second, third, fourth, mean_exp, mean_exp_twice = self.moments
        if self.inverse.is_log:
            extra = np.maximum(mean_exp_twice / mean_exp**2 - 1 - second, 0) / self.count
            centre, se = np.exp(inner) * mean_exp, np.sqrt(se**2 + extra)
            ends = [centre * np.exp(sign * critical * se) for sign in (-1, 1)]
            se = centre * se
        else:
            inner = np.maximum(inner, 0)
            extra = np.maximum(fourth - second**2 + 4 * inner * third, 0) / self.count
            centre, se = (mean - after.offset) / after.slope, np.sqrt((2 * inner * se) ** 2 + extra)
            ends = [np.maximum(centre + sign * critical * se, 0) for sign in (-1, 1)]
        return [mean, abs(after.slope) * se, *np.sort(after(np.array(ends)), axis=0)]


def smearing(fit: Fit, inverse: Inverse, weights: Floats) -> Smearing:
    """Summarise the residuals as they would be at these weights: one a row, or one for all."""
    scales = 1 / np.sqrt(np.where(weights > 0, weights, np.nan))
    known = scales > 0
    nodes, place = np.unique(scales[known], return_inverse=True)
    if interpolate := len(nodes) > _MOST_NODES:
        chebyshev = (1 - np.cos(np.linspace(0, np.pi, _MOST_NODES))) / 2
        nodes = nodes[0] * (nodes[-1] / nodes[0]) ** chebyshev
    summarise = partial(_residual_sums, fit.detached(), inverse, np.append(nodes, 2 * nodes))
    powers, log_sums = fit.source.reduce(summarise, _merge)
    # log(mean exp(te)) / t lies between the mean residual and the greatest, and so varies slowly.
    log_means = (log_sums.reshape(2, -1) - np.log(fit.nobs)) / nodes
    if interpolate:
        from scipy.interpolate import barycentric_interpolate

        log_means = barycentric_interpolate(np.log(nodes), log_means, np.log(scales[known]), axis=1)
    moments = np.full((6, len(scales)), np.nan)
    moments[:4] = powers[:, None] / fit.nobs * scales ** np.arange(1, 5)[:, None]
    with np.errstate(over="ignore"):
        moments[4:, known] = np.exp(
            (log_means if interpolate else log_means[:, place]) * scales[known]
        )
    return Smearing(inverse, moments, fit.nobs)


def _residual_sums(
    fit: Fit, inverse: Inverse, scales: Floats, sample: Sample
) -> tuple[Floats, Floats]:
    """Sum four powers of the residuals e at weight 1, and give log Σ exp(te) for each scale t."""
    errors = fit.residuals_of(sample) * inverse.before.slope
    errors = times_root_weights(errors, sample.precisions())
    counts, squares = sample.counts_or_ones(), errors * errors
    powers = np.array([errors, squares, squares * errors, squares * squares]) @ counts
    if not inverse.is_log:
        return powers, np.zeros(len(scales))
    errors -= (top := errors.max())
    return powers, np.log([counts @ np.exp(t * errors) for t in scales]) + top * scales


def _merge(parts: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    powers, log_sums = zip(*parts, strict=True)
    return np.sum(powers, axis=0), np.logaddexp.reduce(log_sums)
