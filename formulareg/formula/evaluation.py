"""Run one factor's expression on whole columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.dataset import Dataset
from formulareg.data.text_checks import refuse_disguised
from formulareg.data.variable import NOWHERE, Variable
from formulareg.errors import DataError, FormularegError, FormularegWarning
from formulareg.formula.expression import (
    ORDERED,
    REDUCTIONS,
    Call,
    Expression,
    read_expression,
    too_many_arguments,
)
from formulareg.formula.learning import Learning, PartialState
from formulareg.formula.names import Namespace
from formulareg.formula.operands import OperandRecord, converted, operand, power
from formulareg.formula.transforms import Transform
from formulareg.linalg.arrays import Ints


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
    """An expression whose names have been looked up."""

    def __init__(
        self, expression: Expression, names: Namespace, *, in_options: bool = False
    ) -> None:
        self.expression, self.names, self.in_options = expression, names, in_options
        self.inputs: dict[str, Variable] = {}
        self.namespace: dict[str, Any] = {}
        for name in expression.names:
            value = names.value(expression, name, in_options=in_options)
            if isinstance(value, Variable):
                self.inputs[name.identifier] = value
            else:
                self.namespace[name.identifier] = value
        self.learners: dict[Call, Any] = {}
        # Plain arithmetic on numbers works row by row, and needs no Series around its operands.
        self.plain = expression.arithmetic
        for call in expression.calls:
            function = self._function(call)
            if isinstance(function, Transform) or (
                call.name in REDUCTIONS and self._reads_rows(call)
            ):
                self.learners[call] = function
            else:
                self.namespace[call.identifier] = function
            if isinstance(function, np.ufunc) and call.arguments > function.nin:
                raise names.error(expression, too_many_arguments(call.name, function))
            self.plain &= isinstance(function, np.ufunc) or getattr(function, "builtin", False)

    def _reads_rows(self, call: Call) -> bool:
        """Tell a summary of the data from one of the caller's constants, such as ``k.mean()``."""
        read = {name.label for name in read_expression(call.text).names}
        constants = {n.label for n in self.expression.names if n.identifier not in self.inputs}
        return not (self.in_options or read <= constants)

    def _function(self, call: Call) -> Any:
        if call.kind == "method":
            return lambda target, *args, **options: getattr(target, call.name)(*args, **options)
        if call.kind == "numpy":
            return getattr(np, call.name)
        return self.names.function(self.expression, call.name)

    @property
    def required(self) -> list[Variable]:
        """The columns that a row must have."""
        return [v for v in self.inputs.values() if v.name not in self.expression.may_be_missing]

    def evaluate(self, learning: Learning, *, with_options: bool) -> Result:
        """Compute every row's value, and if asked the contrast and levels given to ``C()``."""
        expression = self.expression
        if expression.bare in self.inputs:
            result = Result(self.inputs[expression.bare], expression.categorical)
        else:
            result = self._computed(learning)
        if with_options and expression.options:
            options = Binding(expression.options, self.names, in_options=True)
            box, _ = options._with_clear_errors(partial(options._run, learning, None, whole=True))
            return result._replace(contrast=box.contrast, levels=box.levels)
        return result

    def _computed(self, learning: Learning) -> Result:
        expression, faults = self.expression, []
        with np.errstate(all="ignore", invalid="call", call=lambda *fault: faults.append(fault)):
            value, record, rows = self._with_clear_errors(
                partial(self._on_all_or_complete_rows, learning)
            )
        compared, outside = (
            at if rows is None else rows[at] for at in (record.compared_missing, record.outside)
        )
        if expression.categorical and "dt" in expression.attributes and type(value) is pd.Series:
            # One NaT would otherwise make the months floats.
            value = value.convert_dtypes() if value.dtype == float else value
        variable = self._as_variable(_unboxed(value), rows)
        result = Result(variable, expression.categorical)
        if _unboxed(value) is not value:
            result = Result(variable, True, value.contrast, value.levels)
        if variable.is_text and self.plain and not result.categorical:
            self._refuse_disguised()  # "2" * 2 is "22"
        if len(compared) or not self.plain or "nan" in expression.attributes:
            # A NaN that may have been meant is missing. Any other is a fault, as in log(-1).
            chooses = not expression.attributes.isdisjoint(("where", "select", "mask"))
            if "nan" in expression.attributes or (not self.plain and (chooses or not faults)):
                meant = np.setdiff1d(variable.missing, outside, assume_unique=True)
                return result._replace(lost=np.union1d(meant, compared))
        return result._replace(failed=compared)

    def _on_all_or_complete_rows(
        self, learning: Learning
    ) -> tuple[Any, OperandRecord, Ints | None]:
        """Return the value, what was seen of its operands, and the rows computed."""
        try:
            return *self._as_floats_or_integers(learning, None), None
        except (TypeError, ValueError, AttributeError):
            # Perhaps it cannot take missing values. It may skip them, unless it reads other rows.
            if learning.keep is None or not ORDERED.isdisjoint(self.expression.attributes):
                raise
        rows = np.flatnonzero(learning.keep)
        fewer = replace(learning, keep=None, index=learning.index[rows])
        return *self._as_floats_or_integers(fewer, rows), rows

    def _as_floats_or_integers(
        self, learning: Learning, rows: Ints | None
    ) -> tuple[Any, OperandRecord]:
        whole = self.expression.makes_labels  # those of C(x // 10) should not end in ".0"
        try:
            return self._run(learning, rows, whole=whole)
        except (TypeError, IndexError):  # perhaps bit operations or indexing
            if whole or all(v.data.dtype.kind not in "iu" for v in self.inputs.values()):
                raise
            return self._run(learning, rows, whole=True)

    def _refuse_disguised(self) -> None:
        for variable in self.inputs.values():
            refuse_disguised(variable)

    def _with_clear_errors(self, run: Callable[[], Any]) -> Any:
        name = self.expression.name
        try:
            return run()
        except DataError as error:
            raise DataError(f"{name} cannot be computed: {str(error).rstrip('.')}.") from None
        except (FormularegError, FormularegWarning, PartialState):
            raise
        except (Exception, SystemExit) as error:
            self._refuse_disguised()
            labels = [
                variable.name for variable in self.inputs.values() if variable.kind == "label"
            ]
            advice = f"{labels[0]} holds labels, not numbers." if labels else "Check its arguments."
            if isinstance(error, TypeError) and any(
                variable.kind in ("date", "duration") for variable in self.inputs.values()
            ):
                advice = "Dates and durations work in poly() and center(), or as .dt.days."
            if "truth value" in str(error):
                advice = "Combine conditions with & and |, as in I((x > 1) & (x < 5))."
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0].rstrip('.')}"
            message = f"{name} cannot be computed ({cause}). {advice}"
            raise self.names.error(self.expression, message) from None

    def _run(
        self, learning: Learning, rows: Ints | None, *, whole: bool
    ) -> tuple[Any, OperandRecord]:
        index, widest = learning.index, np.int64 if whole else np.float64
        record = OperandRecord(len(index))
        namespace = {
            **self.namespace,
            "_numpy": np,
            "_compared": record.compared,
            "_bounded": record.bounded,
            "_widened": partial(converted, "iu", widest),
            "_addend": partial(converted, "iub", widest),
            "_base": partial(converted, "iu", np.float64),
            "_power": power,
        }
        on_arrays = self.plain and all(v.kind == "number" for v in self.inputs.values())
        for identifier, variable in self.inputs.items():
            values: Any = operand(variable if rows is None else variable.take(rows), whole=whole)
            if values.ndim == 1 and not (on_arrays and isinstance(values, np.ndarray)):
                values = pd.Series(values, index, name=variable.name, copy=True)
            else:
                values = values.view()
                values.flags.writeable = False  # it may be the user's own buffer
            namespace[identifier] = values
            if variable.is_single_precision:
                record.single_precision.add(id(values))
        learning.calls.clear()
        for call, function in self.learners.items():
            method = learning.transform if isinstance(function, Transform) else learning.reduce
            namespace[call.identifier] = partial(method, call.text, function)
        return eval(self.expression.compiled, namespace), record

    def _as_variable(self, value: Any, rows: Ints | None) -> Variable:
        expression, table = self.expression, self.names.table
        if not self.inputs and expression.bare and np.shape(value)[:1] in ((), (0,)):
            raise self.names.unknown(expression, expression.names[0].label)
        fresh = type(value) is np.ndarray and self.plain and self.inputs
        if fresh and value.shape[:1] == table.index.shape:
            return Variable(expression.name, value)  # nobody else holds it, so it needs no copy
        if not pd.api.types.is_list_like(value) or isinstance(value, dict | set):
            message = f"{expression.name} is a single value. A term needs one for each row."
            raise self.names.error(expression, message)
        if rows is None:
            return Variable(
                expression.name, self._with_clear_errors(partial(table.aligned, value, "it"))
            )
        values = self._with_clear_errors(
            partial(Dataset.of({}, table.index[rows]).aligned, value, "it")
        )
        spread = np.zeros(len(table.index), dtype=np.intp)  # any value will do for a row not used
        spread[rows] = np.arange(len(rows))
        return Variable(expression.name, values).take(spread)


def _unboxed(value: Any) -> Any:
    """Return the data inside what patsy's ``C`` returns."""
    return value.data if type(value).__name__ == "_CategoricalBox" else value
