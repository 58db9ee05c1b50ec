"""Smooth functions of the coefficients, with standard errors by the delta method."""

import ast
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulareg.errors import FormularegError, listing, warn
from formulareg.fitting.fit import Fit
from formulareg.formula.curve import ARITHMETIC
from formulareg.inference.hypotheses import linear
from formulareg.inference.hypotheses.equations import unknown_coefficient, with_placeholders
from formulareg.linalg.arrays import Floats
from formulareg.render import ResultFrame

# All are analytic, as the complex-step derivative needs.
_NUMPY = "exp expm1 log log1p log2 log10 sqrt sin cos tan arcsin arccos arctan sinh cosh tanh"
_FUNCTIONS: dict[str, Any] = {name: getattr(np, name) for name in _NUMPY.split()} | {
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "logit": lambda p: np.log(p / (1 - p)),
}


def delta(fit: Fit, given: object, null: float, alpha: float) -> ResultFrame:
    """Tabulate one expression in the coefficients, a list of them, or a dict of them by name."""
    listed = given if isinstance(given, list | tuple) else [given]
    named = given if isinstance(given, Mapping) else {str(text): text for text in listed}
    if not named or not all(isinstance(text, str) for text in named.values()):
        raise FormularegError("delta() takes text such as 'x / z', or a list or dict of such.")
    found = np.array([_value_and_gradient(fit, str(text)) for text in named.values()])
    index, finite = pd.Index(list(named)), np.isfinite(found).all(axis=1)
    if not finite.all():
        warn(
            f"NaN, since it has no finite value or slope at the estimates, or uses a coefficient "
            f"that has no estimate: {listing(index[~finite])}."
        )
    found[~finite] = 0
    _, se, df, estimable = linear.evaluate(fit.estimates, np.roll(found, -1, axis=1))
    linear.warn_unless_estimable(estimable, index)
    estimate, se = np.where(finite & estimable, [found[:, 0], se], np.nan)
    frame = linear.estimates_frame(estimate, se, df, index, alpha=alpha, null=null)
    notes = [
        "Errors are by the delta method, which takes each function as linear near the estimates.",
        f"Each is tested against {null:g}.",
    ]
    return linear.described(frame, fit, "Functions of the coefficients", notes, alpha)


def _value_and_gradient(fit: Fit, text: str) -> Floats:
    """Return an expression's value, and then its gradient, which is Im f(b + ih) / h."""
    names, estimates = fit.columns.names, fit.estimates.values
    code, used = with_placeholders(text, names)
    try:
        tree = ast.parse(code.replace("^", "**").strip(), mode="eval").body
    except (SyntaxError, ValueError):
        tree = ast.Tuple([])  # which is refused below, like all else that is not arithmetic
    if not used:
        _evaluate(tree, {}, text, names)
        raise FormularegError(f"{text!r} uses no coefficient. They are {listing(names, most=8)}.")
    values = estimates[list(used.values())]
    steps = 1e-30 * np.where(values, np.abs(values), 1)
    result = np.zeros(len(names) + 1)
    with np.errstate(all="ignore"):
        result[0] = _evaluate(tree, dict(zip(used, values, strict=True)), text, names)
        moved = dict(zip(used, values[:, None] + 1j * np.diag(steps), strict=True))
        result[1:][list(used.values())] = _evaluate(tree, moved, text, names).imag / steps
    return result


def _evaluate(node: ast.expr, values: Mapping[str, Any], text: str, names: Sequence[str]) -> Any:
    def of(part: ast.expr) -> Any:
        return _evaluate(part, values, text, names)

    def plain(part: ast.expr) -> str:
        return ast.unparse(part).removeprefix("np.").removeprefix("numpy.").removeprefix("math.")

    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Name(name) if name in values:
            return values[name]
        case ast.Name() | ast.Attribute() if plain(node) == "pi":
            return math.pi
        case ast.BinOp(left, operator, right) if type(operator) in ARITHMETIC:
            return ARITHMETIC[type(operator)](of(left), of(right))
        case ast.UnaryOp(operator, operand) if type(operator) in ARITHMETIC:
            return ARITHMETIC[type(operator)](of(operand))
        case ast.Call(function, [argument], []) if plain(function) in _FUNCTIONS:
            return _FUNCTIONS[plain(function)](of(argument))
        case ast.Name() | ast.Attribute() | ast.Subscript():
            raise unknown_coefficient(ast.unparse(node), names)
    raise FormularegError(
        f"{text!r} is not arithmetic on the coefficients ({listing(names, most=8, quote=False)}). "
        f"It may use + - * / **, pi and {listing(_FUNCTIONS, most=len(_FUNCTIONS), quote=False)}."
    )
