"""Run one factor's expression on whole columns."""

from inspect import getattr_static
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.text_checks import refuse_disguised
from formulareg.data.variable import NOWHERE, Variable
from formulareg.errors import DataError, FormularegError, FormularegWarning
from formulareg.formula.calls import Gaps, handles_missing
from formulareg.formula.expression import Expression, too_many_arguments
from formulareg.formula.learning import Learning, PartialState
from formulareg.formula.names import Namespace
from formulareg.formula.operands import is_coded, operand
from formulareg.formula.rewrite import MISSING_AWARE, REDUCTIONS, Step
from formulareg.formula.scope import users_code
from formulareg.formula.steps import Steps
from formulareg.formula.transforms import Transform
from formulareg.linalg.arrays import Ints

_ELEMENTWISE = (np.clip, np.round, np.where)  # besides the ufuncs


class Result(NamedTuple):
    """An expression's value.

    Attributes
    ----------
    categorical, contrast, levels
        What ``C()`` said of it.
    lost, failed
        The rows in which it is missing, and those in which its arithmetic failed.
    """

    variable: Variable
    categorical: bool = False
    contrast: Any = None
    levels: Any = None
    lost: Ints = NOWHERE
    failed: Ints = NOWHERE

    @property
    def has_levels(self) -> bool:
        """Whether it is categorical as a predictor."""
        return self.categorical or self.variable.kind in ("label", "boolean")


class Binding:
    """An expression whose names have been looked up.

    Attributes
    ----------
    inputs
        The columns that it reads, by identifier.
    plain
        Whether it is sure to work row by row, having only operators, NumPy's elementwise functions
        and our transforms. Such steps need no Series around their operands.
    """

    def __init__(
        self, expression: Expression, names: Namespace, *, in_options: bool = False
    ) -> None:
        self.expression, self.names = expression, names
        self.inputs: dict[str, Variable] = {}
        self.namespace: dict[str, Any] = {}
        for name in expression.names:
            value = names.value(expression, name, in_options=in_options)
            if isinstance(value, Variable):
                self.inputs[name.identifier] = value
            else:
                self.namespace[name.identifier] = value
        self.functions: list[Any] = []
        self.plain = expression.only_steps
        for step in expression.steps:
            self.functions.append(function := self._function(step))
            self.plain &= step.kind == "operator" or _works_by_row(function)

    def _function(self, step: Step) -> Any:
        function = step.function or self.names.function(self.expression, step.name)
        if isinstance(function, np.ufunc) and step.arguments > function.nin:
            raise self.names.error(self.expression, too_many_arguments(step.name, function))
        return function

    @property
    def learners(self) -> dict[Step, Any]:
        """The steps that are known, before they are run, to learn from the rows."""
        pairs = zip(self.expression.steps, self.functions, strict=True)
        return {
            s: f
            for s, f in pairs
            if isinstance(f, Transform) or (s.name in REDUCTIONS and not users_code(f))
        }

    @property
    def required(self) -> list[Variable]:
        """The columns that a row must have. Other missing values are found by evaluating."""
        expression = self.expression
        if expression.bare:
            return list(self.inputs.values())
        pairs = zip(expression.steps, self.functions, strict=True)
        functions = [function for step, function in pairs if not step.handles_missing]
        attributes = expression.attributes - MISSING_AWARE
        for value in self.namespace.values():  # as in x.pipe(fill) and helpers.fill(x)
            functions += [value, *(getattr_static(value, name, None) for name in attributes)]
        has_lambda = not (expression.only_steps or MISSING_AWARE.isdisjoint(expression.attributes))
        if expression.steps and (has_lambda or any(map(handles_missing, functions))):
            return []
        return [v for v in self.inputs.values() if v.name in expression.required]

    def evaluate(self, learning: Learning, *, with_options: bool) -> Result:
        """Compute every row's value, and if asked the contrast and levels given to ``C()``."""
        expression = self.expression
        if expression.bare in self.inputs:
            result = Result(self.inputs[expression.bare], expression.categorical)
        else:
            result = self._computed(learning)
        if with_options and expression.options:
            options = Binding(expression.options, self.names, in_options=True)
            box, _ = options._run(Learning({}, None, learning.index))
            return result._replace(
                contrast=result.contrast if box.contrast is None else box.contrast,
                levels=result.levels if box.levels is None else box.levels,
            )
        return result

    def _computed(self, learning: Learning) -> Result:
        expression = self.expression
        value, gaps = self._run(learning)
        if expression.categorical and "dt" in expression.attributes and type(value) is pd.Series:
            # One NaT would otherwise make the months floats.
            value = value.convert_dtypes() if value.dtype == float else value
        if is_coded(value):
            result = Result(self._as_variable(value.data), True, value.contrast, value.levels)
        else:
            variable = self._as_variable(value)
            # Text that is made from numbers or dates is meant as labels, whatever it looks like.
            kinds = {column.kind for column in self.inputs.values()} if variable.is_text else ()
            is_made = bool(kinds) and "label" not in kinds
            result = Result(variable, expression.categorical or is_made)
        if result.variable.is_text and self.plain and not result.categorical:
            self._refuse_disguised()  # "2" * 2 is "22"
        lost = NOWHERE if gaps.missing is False else np.flatnonzero(gaps.missing)
        failed = NOWHERE if gaps.failed is False else np.flatnonzero(gaps.failed)
        if not self.plain and len(result.variable.missing):
            lost = np.union1d(lost, np.setdiff1d(result.variable.missing, failed))
        return Result(*result[:-2], lost, failed)

    def _run(self, learning: Learning) -> tuple[Any, Gaps]:
        steps, namespace = Steps(self.expression, self.functions, learning), dict(self.namespace)
        on_arrays = self.plain and all(v.kind == "number" for v in self.inputs.values())
        for identifier, variable in self.inputs.items():
            values: Any = operand(variable)
            if values.ndim == 1 and not (on_arrays and isinstance(values, np.ndarray)):
                values = pd.Series(values, learning.index, name=variable.name, copy=True)
            else:
                values = values.view()
                values.flags.writeable = False  # it may be the user's own buffer
            missing: Any = False
            if len(variable.missing):
                missing = np.zeros(len(variable), dtype=bool)
                missing[variable.missing] = True
            gaps = Gaps(missing, single_precision=variable.is_single_precision)
            namespace[identifier] = steps.follow(values, gaps)
        try:
            return steps.run(namespace)
        except (Exception, SystemExit) as error:
            raise self._explained(error) from None

    def _refuse_disguised(self) -> None:
        for variable in self.inputs.values():
            refuse_disguised(variable)

    def _explained(self, error: BaseException) -> BaseException:
        """Turn what a step raised into an error that names the expression and a remedy."""
        name = self.expression.name
        if isinstance(error, DataError):
            return DataError(f"{name} cannot be computed: {str(error).rstrip('.')}.")
        if isinstance(error, FormularegError | FormularegWarning | PartialState | MemoryError):
            return error
        self._refuse_disguised()
        labels = [variable.name for variable in self.inputs.values() if variable.kind == "label"]
        advice = f"{labels[0]} holds labels, not numbers." if labels else "Check its arguments."
        if isinstance(error, TypeError) and any(
            variable.kind in ("date", "duration") for variable in self.inputs.values()
        ):
            advice = "Dates and durations work in poly() and center(), or as .dt.days."
        if "truth value" in str(error):
            advice = (
                "Combine conditions with & and |, as in I((x > 1) & (x < 5)). For if, in and max, "
                "write np.where, .isin and np.maximum."
            )
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0].rstrip('.')}"
        return self.names.error(self.expression, f"{name} cannot be computed ({cause}). {advice}")

    def _as_variable(self, value: Any) -> Variable:
        expression, table = self.expression, self.names.table
        if not self.inputs and expression.bare and np.shape(value)[:1] in ((), (0,)):
            raise self.names.unknown(expression, expression.names[0].label)
        fresh = type(value) is np.ndarray and self.plain and self.inputs
        if fresh and value.shape[:1] == table.index.shape:
            return Variable(expression.name, value)  # nobody else holds it, so it needs no copy
        if not pd.api.types.is_list_like(value) or isinstance(value, dict | set):
            message = f"{expression.name} is a single value. A term needs one for each row."
            raise self.names.error(expression, message)
        try:
            return Variable(expression.name, table.aligned(value, "it"))
        except (ValueError, TypeError) as error:
            raise self._explained(error) from None


def _works_by_row(function: object) -> bool:
    if isinstance(function, np.ufunc):
        return function.signature is None  # np.matmul has one
    if isinstance(function, Transform):
        return function.builtin
    return any(function is known for known in _ELEMENTWISE)
