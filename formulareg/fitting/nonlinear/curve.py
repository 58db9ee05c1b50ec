"""Compute a nonlinear formula's mean, and its derivatives with respect to the parameters.

The method is automatic differentiation in reverse mode: the chain rule, from the last step back to
the first (Griewank and Walther 2008, Evaluating Derivatives, section 3.2). It is exact but for a
function that is not in the table below, whose own derivative is taken from differences.
"""

import math
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from formulareg.errors import FormularegError
from formulareg.formula.curve import CurveFormula, Step
from formulareg.formula.expression import read_expression, too_many_arguments
from formulareg.formula.names import Namespace
from formulareg.formula.rewrite import Name
from formulareg.formula.syntax import marked

# For each argument of f(u, v), its derivative times g, as a function of g, f, u and v.
_RULES: dict[str, tuple[Callable[..., Any], ...]] = {
    "add": (lambda g, *_: g, lambda g, *_: g),
    "subtract": (lambda g, *_: g, lambda g, *_: -g),
    "multiply": (lambda g, f, u, v: g * v, lambda g, f, u, v: g * u),
    "divide": (lambda g, f, u, v: g / v, lambda g, f, u, v: -g * f / v),
    "power": (lambda g, f, u, v: g * v * u ** (v - 1), lambda g, f, u, v: g * f * np.log(u)),
    "positive": (lambda g, *_: g,),
    "negative": (lambda g, *_: -g,),
    "square": (lambda g, f, u: 2 * g * u,),
    "sqrt": (lambda g, f, u: g / (2 * f),),
    "exp": (lambda g, f, u: g * f,),
    "expm1": (lambda g, f, u: g * np.exp(u),),
    "log": (lambda g, f, u: g / u,),
    "log2": (lambda g, f, u: g / (u * math.log(2)),),
    "log10": (lambda g, f, u: g / (u * math.log(10)),),
    "log1p": (lambda g, f, u: g / (1 + u),),
    "sin": (lambda g, f, u: g * np.cos(u),),
    "cos": (lambda g, f, u: -g * np.sin(u),),
    "tan": (lambda g, f, u: g * (1 + f * f),),
    "arctan": (lambda g, f, u: g / (1 + u * u),),
    "sinh": (lambda g, f, u: g * np.cosh(u),),
    "cosh": (lambda g, f, u: g * np.sinh(u),),
    "tanh": (lambda g, f, u: g / np.cosh(u) ** 2,),
    "expit": (lambda g, f, u: g / (2 + 2 * np.cosh(u)),),
    "erf": (lambda g, f, u: g * np.exp(-u * u) * (2 / math.sqrt(math.pi)),),
    "absolute": (lambda g, f, u: g * np.sign(u),),
    "maximum": (lambda g, f, u, v: g * (u >= v), lambda g, f, u, v: g * (u < v)),
    "minimum": (lambda g, f, u, v: g * (u <= v), lambda g, f, u, v: g * (u > v)),
    "where": (
        lambda *_: 0.0,
        lambda g, f, condition, *_: np.where(condition, g, 0.0),
        lambda g, f, condition, *_: np.where(condition, 0.0, g),
    ),
}
COMPARISONS = ("less", "less_equal", "greater", "greater_equal")
_STEPWISE = (*COMPARISONS, "logical_and", "logical_or", "sign", "heaviside", "floor", "ceil")
_RULES |= dict.fromkeys(_STEPWISE, (lambda *_: 0.0,) * 2)
_KINKED = (*_STEPWISE, "absolute", "maximum", "minimum")
# A call's position, its arguments' positions, the place of one that varies, and any rule for it.
_Link = tuple[int, tuple[int, ...], int, Callable[..., Any] | None]


class Curve:
    """A nonlinear formula whose functions have been looked up.

    Attributes
    ----------
    steps
        The formula's, with each function and constant in place of its code.
    operations
        The name of each step's operation, if its derivative is known.
    depends
        The parameters on which each step depends.
    is_by_row
        Whether every function is known to treat each row apart from the others.
    """

    def __init__(self, formula: CurveFormula, names: Namespace) -> None:
        self.formula = formula
        self.steps = [_resolved(step, names) for step in formula.steps]
        self.operations = [_operation(step) for step in self.steps]
        self.depends = formula.depends
        self._calls = [(i, s.arguments) for i, s in enumerate(self.steps) if s.kind == "call"]
        self._parameters = {s.what: i for i, s in enumerate(self.steps) if s.kind == "parameter"}
        self._factors = [(s.what, i) for i, s in enumerate(self.steps) if s.kind == "factor"]
        self._literals = [step.what if step.kind == "literal" else None for step in self.steps]
        unknown = [self.steps[i].what for i, _ in self._calls if not self.operations[i]]
        self.is_by_row = all(isinstance(function, np.ufunc) for function in unknown)
        self.has_exact_derivatives = not unknown
        self._chains: dict[frozenset[str], list[_Link]] = {}

    def values(self, parameters: Mapping[str, Any], factors: Mapping[str, Any]) -> list[Any]:
        """Return the value of each step. Parameters and factors broadcast."""
        values: list[Any] = self._literals.copy()
        for name, position in self._parameters.items():
            values[position] = parameters[name]
        for name, position in self._factors:
            values[position] = factors[name]
        for position, arguments in self._calls:
            values[position] = self._call(position, [values[i] for i in arguments])
        return values

    def data_values(self, factors: Mapping[str, Any]) -> dict[int, Any]:
        """Return the factors, and their logarithms where those are steps, by position."""
        found: dict[int, Any] = {}
        for position, (kind, what, arguments, _) in enumerate(self.steps):
            if kind == "factor":
                found[position] = factors[what]
            elif arguments and all(i in found for i in arguments):
                found[position] = self._call(position, [found[i] for i in arguments])
        return found

    def evaluate(
        self, parameters: Mapping[str, Any], factors: Mapping[str, Any], wanted: Collection[str]
    ) -> tuple[Any, dict[str, Any]]:
        """Return the mean, and its derivative along each `wanted` parameter."""
        values = self.values(parameters, factors)
        derivatives = self._derivatives(values, wanted, has_limits=False)
        for derivative in derivatives.values():
            if math.isnan(np.vdot(derivative, derivative)):
                derivatives = self._derivatives(values, wanted, has_limits=True)
                break
        for name in () if self.is_by_row else self._across_rows.intersection(wanted):
            mean = partial(self._mean_with, name, parameters, factors)
            derivatives[name] = _difference(mean, [parameters[name]], 0)
        return values[-1], derivatives

    def _mean_with(
        self, name: str, parameters: Mapping[str, Any], factors: Mapping[str, Any], value: list[Any]
    ) -> Any:
        return self.values({**parameters, name: value[0]}, factors)[-1]

    @cached_property
    def _across_rows(self) -> frozenset[str]:
        """The parameters of any array that is passed to a function that may mix its rows.

        The chain rule above goes row by row, and so does not hold for np.cumsum(exp(-k * x)).
        """
        is_array: list[bool] = []
        found: set[str] = set()
        for step, operation in zip(self.steps, self.operations, strict=True):
            arrays = [i for i in step.arguments if is_array[i]]
            is_array.append(step.kind == "factor" or bool(arrays))
            if not (operation or isinstance(step.what, np.ufunc)):
                found.update(*(self.depends[i] for i in arrays))
        return frozenset(found)

    def _call(self, position: int, given: list[Any]) -> Any:
        _, function, _, keywords = self.steps[position]
        try:
            if operation := self.operations[position]:
                # ** is quicker than np.power for a square or a root.
                value = function(*given) if operation != "power" else given[0] ** given[1]
                return value * 1.0 if operation in _STEPWISE else value
            count = len(given) - len(keywords)
            value = function(*given[:count], **dict(zip(keywords, given[count:], strict=True)))
            return np.asarray(value, dtype=float)
        except ArithmeticError:
            return np.float64("nan")
        except (FormularegError, MemoryError):
            raise
        except Exception as error:
            code = self.formula.steps[position].what
            advice = (
                f"{getattr(code, '__name__', code)} cannot be computed ({type(error).__name__}: "
                f"{error}). It must take arrays of numbers, as np.exp and np.maximum do."
            )
            raise marked(self.formula.text, self.formula.spans.get(code), advice) from None

    def _derivatives(
        self, values: list[Any], wanted: Collection[str], *, has_limits: bool
    ) -> dict[str, Any]:
        """Apply the chain rule. If it `has_limits`, 0 times infinity is 0, as in x**b at x = 0."""
        by_step: dict[int, Any] = {len(values) - 1: 1.0}
        for position, arguments, k, rule in self._backwards(frozenset(wanted)):
            outer, given, argument = by_step[position], [values[i] for i in arguments], arguments[k]
            if rule:
                part = rule(outer, values[position], *given)
            else:
                part = outer * _difference(partial(self._call, position), given, k)
            if has_limits:
                part = np.where(np.isnan(part), 0.0, part)
            by_step[argument] = by_step[argument] + part if argument in by_step else part
        return {name: by_step[self._parameters[name]] for name in wanted}

    def _backwards(self, wanted: frozenset[str]) -> list[_Link]:
        """List the arguments that depend on some parameters, from the last call to the first."""
        if wanted not in self._chains:
            self._chains[wanted] = [
                (i, arguments, k, _RULES[name][k] if (name := self.operations[i]) else None)
                for i, arguments in reversed(self._calls)
                for k, argument in enumerate(arguments)
                if not self.depends[argument].isdisjoint(wanted)
            ]
        return self._chains[wanted]

    def is_linear_in(self, names: Collection[str]) -> bool:
        """Tell whether the mean is a linear function of these parameters together."""
        degrees: list[float] = []
        for step, operation, depends in zip(self.steps, self.operations, self.depends, strict=True):
            own = [degrees[i] for i in step.arguments]
            if depends.isdisjoint(names) or step.kind == "parameter":
                degrees.append(not depends.isdisjoint(names))
            elif operation in ("add", "subtract", "positive", "negative"):
                degrees.append(max(own))
            elif operation == "multiply" or (operation == "divide" and not own[1]):
                degrees.append(sum(own))
            else:
                degrees.append(max(own) if operation == "where" and not own[0] else math.inf)
        return degrees[-1] <= 1

    @property
    def angles(self) -> list[int]:
        """The positions of the steps of which a sine or a cosine is taken."""
        pairs = zip(self.steps, self.operations, strict=True)
        return [step.arguments[0] for step, operation in pairs if operation in ("sin", "cos")]

    @property
    def phases(self) -> set[str]:
        """The parameters that are added to an angle."""
        sums = [self.steps[i] for i in self.angles if self.operations[i] in ("add", "subtract")]
        terms = [self.steps[i] for step in sums for i in step.arguments]
        return {term.what for term in terms if term.kind == "parameter"}

    @property
    def kinked(self) -> frozenset[str]:
        """The parameters along which the mean has a kink or a jump."""
        pairs = zip(self.operations, self.depends, strict=True)
        return frozenset(name for operation, on in pairs if operation in _KINKED for name in on)


def _resolved(step: Step, names: Namespace) -> Step:
    """Look up the function or the constant that a step names."""
    if step.kind == "literal" and isinstance(step.what, int | float):
        return step._replace(what=np.float64(step.what))
    if step.kind not in ("call", "constant") or not isinstance(step.what, str):
        return step
    expression, (root, *attributes) = read_expression(step.what), step.what.split(".")
    if attributes:
        try:
            found = reduce(getattr, attributes, names.value(expression, Name(root, root, False)))
        except AttributeError as error:
            raise names.error(expression, f"{error}. Check the spelling.") from None
    else:
        found = names.function(expression, root)
    if step.kind == "constant":
        return _resolved(Step("literal", found), names)
    if not callable(found):
        advice = f"{step.what} cannot take a parameter. Apply it to columns alone."
        raise names.error(expression, advice)
    if isinstance(found, np.ufunc) and len(step.arguments) != found.nin:
        raise names.error(expression, too_many_arguments(step.what, found))
    return step._replace(what=found)


def _operation(step: Step) -> str | None:
    is_known = isinstance(step.what, np.ufunc) or step.what is np.where
    return step.what.__name__ if is_known and step.what.__name__ in _RULES else None


def _difference(function: Callable[[list[Any]], Any], given: list[Any], k: int) -> Any:
    """Differentiate along one argument, by central differences of the fourth order."""

    def moved(distance: Any) -> Any:
        return function([*given[:k], given[k] + distance, *given[k + 1 :]])

    size = np.abs(given[k])
    step = 2e-5 * np.where(size > 0, size, 1e-3)
    for _ in range(6):  # an argument near 0 says nothing of the function's scale
        step = (given[k] + step) - given[k]
        above = moved(step)
        near = above - moved(-step)
        if not np.abs(near).max() < 1e-7 * np.abs(above).max():
            break
        step, last = step * 300, step
    else:
        step = last
    return (8 * near - (moved(2 * step) - moved(-2 * step))) / (12 * step)
