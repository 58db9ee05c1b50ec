"""Take an expression's steps one by one, as pandas would, and follow its missing values.

A value does not always show where it is missing: ``x > 5`` is False there. So each value that comes
from the data has `Gaps` beside it, which a step passes on unless it has its own answer for them.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy

from formulareg.errors import DataError
from formulareg.formula.calls import Call, Gaps, Rows
from formulareg.formula.expression import Expression
from formulareg.formula.learning import Learning
from formulareg.formula.operands import (
    UNSUITED,
    as_counts,
    as_nullable,
    kind_of,
    regrouped,
    spread,
    widened,
    without_overflow,
)
from formulareg.formula.rewrite import ORDERED, Step
from formulareg.formula.scope import SETTINGS
from formulareg.formula.transforms import Transform
from formulareg.linalg.arrays import Ints

Convert = Callable[[Any], Any]

_COMPARISONS = frozenset("between eq ge gt isin le lt ne".split())
_MOST_COLUMNS = 5_000  # a longer list holds values, not columns


class Steps:
    """One evaluation of an expression. `functions` holds the function of each step."""

    def __init__(
        self, expression: Expression, functions: Sequence[Any], learning: Learning
    ) -> None:
        self.expression, self.functions, self.learning = expression, functions, learning
        self._known: dict[int, tuple[Any, Gaps]] = {}  # holding a value keeps its id unique
        self._faults: list[object] = []

    def run(self, namespace: dict[str, Any]) -> tuple[Any, Gaps]:
        """Evaluate the expression, whose names have these values."""
        self.learning.turns.clear()
        helpers = {"_step": self._step, "_call": self._call, "_numpy": np, "_index": np.s_}
        with np.errstate(all="ignore", invalid="call", call=lambda *f: self._faults.append(f)):
            value = eval(self.expression.compiled, namespace | helpers)
        return value, self.gaps(value)

    def follow(self, value: Any, gaps: Gaps) -> Any:
        """Note that a value comes from the data, and return it."""
        self._known[id(value)] = value, gaps
        return value

    def gaps(self, value: object) -> Gaps:
        """Return what is known of a value."""
        return self._known[id(value)][1] if id(value) in self._known else Gaps()

    def _call(self, number: int, /, *arguments: Any, **options: Any) -> Any:
        return self.functions[number](*arguments, **options)

    def _step(self, number: int, /, *given: Any, **options: Any) -> Any:
        """Take one step: on constants, by what the fit learnt, or on the rows."""
        step, function = self.expression.steps[number], self.functions[number]
        arguments = list(given)
        if (
            (step.kind == "operator" or isinstance(function, np.ufunc))
            and not options
            and all(map(self._is_simple, given))
        ):
            result = function(*given)
            if type(result) is np.ndarray:
                return self._passed_on(result, Gaps(), nan_is_fault=True)
        if step.kind == "method" and id(arguments[0]) not in self._known:  # as in pd.cut(x, 3)
            function = getattr(arguments.pop(0), step.name)
        data = self._from_data([*arguments, *options.values()])
        if not data and not isinstance(function, Transform):
            return self._constant(step, function(*arguments, **options), arguments)
        learning, inherited = self.learning, self._joined(data)
        key, missing = learning.key(step), None if inherited.missing is False else inherited.missing
        if isinstance(function, Transform):
            everywhere = self.expression.uses_order()  # a lag needs rows that are not fitted
            result = learning.transform(
                key, function, arguments, options, missing=missing, everywhere=everywhere
            )
            return self._passed_on(result, inherited, nan_is_fault=function.builtin)
        if function is pd.cut or function is pd.qcut:
            result = learning.cut(key, function, *arguments, **options)
            return self._passed_on(result, inherited, nan_is_fault=False)
        if key in learning.learned:
            return learning.learned[key]
        call = Call(step, function, arguments, options, data)
        if call.is_reduction and learning.is_by_row(arguments[0]):
            usable = learning.fitted(None if missing is None else ~missing)
            return learning.remember(key, lambda: self._computed(call, learning.rows(usable)))
        return self._on_rows(call, key, inherited)

    def _is_simple(self, value: object) -> bool:
        """Tell whether a value is a number, or a bare array of floats with no gaps."""
        if type(value) is not np.ndarray or id(value) not in self._known:
            return type(value) in (int, float)
        gaps = self._known[id(value)][1]
        return value.dtype == float and gaps.absent is False and not gaps.single_precision

    def _on_rows(self, call: Call, key: str, inherited: Gaps) -> Any:
        """Make a call on all rows, and keep its result if that turns out to be a summary."""
        step, learning, faults = call.step, self.learning, len(self._faults)
        if learning.counts is not None and step.name in ORDERED:
            raise DataError(
                f"{step.name}() would take each counted row as one. Make it a column before fitting"
            )
        try:
            result = self._computed(call)
        except UNSUITED as error:
            result = self._on_complete_rows(call, inherited, error)
        if not learning.frozen and learning.is_summary(result):
            if learning.counts is not None:
                result = self._computed(call, learning.rows(None))
            return learning.remember(key, lambda: result)
        if pd.api.types.is_scalar(result):
            return result
        if call.handles_missing:
            return self._handled(call, result, inherited)
        if inherited.absent is not False and call.is_choice:
            with suppress(*UNSUITED):  # a condition may also be a function
                inherited = self._chosen(step, *call.arguments, **call.options)
        applies_ufunc = any(isinstance(argument, np.ufunc) for argument in call.arguments)
        is_fault = call.is_arithmetic or applies_ufunc or len(self._faults) > faults
        return self._passed_on(result, inherited, nan_is_fault=is_fault)

    def _computed(self, call: Call, rows: Ints | None = None) -> Any:
        """Make a call on some rows, or on all."""

        def attempt(convert: Convert) -> Any:
            def prepared(value: Any) -> Any:
                if isinstance(value, SeriesGroupBy):
                    return regrouped(value, convert)
                return convert(self.learning.taken(self._prepared(value, call), rows))

            return self._made(call, prepared)

        data = [value.obj if isinstance(value, SeriesGroupBy) else value for value in call.data]
        return without_overflow(attempt, data, call.users_code, is_arithmetic=call.is_arithmetic)

    def _made(self, call: Call, convert: Convert) -> Any:
        """Make a call, after converting each argument that comes from the data."""
        options = {name: self._mapped(convert, value) for name, value in call.options.items()}
        return call.function(*[self._mapped(convert, a) for a in call.arguments], **options)

    def _from_data(self, values: Iterable[Any]) -> list[Any]:
        """Return those of some arguments that come from the data, also from lists and dicts."""
        found = []
        for value in values:
            if id(value) in self._known:
                found.append(value)
            elif type(value) in (list, tuple, dict) and len(value) <= _MOST_COLUMNS:
                found += self._from_data(value.values() if type(value) is dict else value)
        return found

    def _constant(self, step: Step, value: Any, arguments: list[Any]) -> Any:
        """Keep a setting that is read from a module or a class, which the fit cannot copy."""
        is_setting = step.kind == "attribute" and isinstance(arguments[0], ModuleType | type)
        if is_setting and isinstance(value, SETTINGS):
            key, learned = self.learning.key(step), self.learning.learned
            if not self.learning.frozen:
                learned.setdefault(key, copy.deepcopy(value))
            return learned.get(key, value)
        return value

    def _joined(self, values: list[Any]) -> Gaps:
        missing, failed, single_precision = False, False, True
        for gaps in map(self.gaps, values):
            missing, failed = missing | gaps.missing, failed | gaps.failed
            single_precision &= gaps.single_precision
        return Gaps(missing, failed, single_precision)

    def _mapped(self, convert: Convert, value: Any) -> Any:
        """Convert each value that comes from the data, wherever it stands among the arguments."""
        if id(value) in self._known:
            return convert(value)
        if type(value) in (list, tuple) and len(value) <= _MOST_COLUMNS:
            return type(value)(self._mapped(convert, item) for item in value)
        if type(value) is dict and len(value) <= _MOST_COLUMNS:
            return {name: self._mapped(convert, item) for name, item in value.items()}
        return value

    def _prepared(self, value: Any, call: Call) -> Any:
        """Return a value from the data as a step should see it."""
        step, gaps, kind = call.step, self.gaps(value), kind_of(value)
        if step.name in _COMPARISONS and kind == "f" and gaps.single_precision:
            return value.astype(np.float32)  # 0.1 in float32 is not 0.1 in float64
        if step.kind == "operator" and step.name in ("add", "sub"):
            return as_counts(value)
        if (absent := gaps.absent) is False or not self.learning.is_by_row(value):
            return value
        if value.ndim > 1:
            hides_gaps = call.handles_missing and kind in "iub"
            return np.where(absent[:, None], np.nan, value) if hides_gaps else value
        if call.handles_missing:  # it must see the gaps that the value hides
            column = pd.Series(value, self.learning.index)
            return (column.convert_dtypes() if kind in "iub" else column).mask(absent)
        if kind == "b" and call.is_choice:
            return value if isinstance(value, np.ndarray) else value.fillna(False).astype(bool)
        return value

    def _on_complete_rows(self, call: Call, gaps: Gaps, error: Exception) -> Any:
        """Spare a call such as ``astype(int)`` the missing values, or all rows not fitted."""
        complete = None if gaps.absent is False else ~gaps.absent
        for usable in () if call.handles_missing else (complete, self.learning.fitted(complete)):
            if usable is not None:
                with suppress(*UNSUITED):
                    rows = np.flatnonzero(usable)
                    return spread(self._computed(call, rows), rows, self.learning.index)
        raise error

    def _nans(self, value: Any) -> Rows:
        """Return the rows in which a value shows that it is missing."""
        index = self.learning.index
        if self.learning.is_by_row(value):
            values = value.values if isinstance(value, pd.Series) else value
            absent = np.isnan(np.asarray(values)) if kind_of(values) == "f" else pd.isna(values)
            absent = _or_false(np.asarray(absent))
            return (
                absent
                if absent is False or absent.ndim == 1
                else absent.reshape(len(index), -1).any(axis=1)
            )
        if isinstance(value, pd.Series) and len(value) == len(index) and index.is_unique:
            return _or_false(index.isin(value.index[value.isna()]))  # the rows in another order
        return False

    def _passed_on(self, result: Any, inherited: Gaps, *, nan_is_fault: bool) -> Any:
        """Follow a result that keeps the gaps of its arguments, and may have new ones."""
        result = widened(result)
        missing, failed, single_precision = inherited
        if (new := self._nans(result)) is not False:
            if nan_is_fault:
                failed = _or_false(failed | _without(new, missing))
            else:
                missing = _or_false(missing | _without(new, failed))
        return self.follow(result, Gaps(missing, failed, single_precision))

    def _handled(self, call: Call, result: Any, inherited: Gaps) -> Any:
        """Follow the result of a step that has its own answer for missing values."""
        result = widened(result)
        absent, failed = self._nans(result), inherited.failed
        if call.users_code and call.data[1:]:
            for column in call.data:
                absent = absent | self._compared(call, column)
        failed = failed if call.step.name in ORDERED else _or_false(failed & absent)
        missing = _or_false(_without(absent, failed))
        return self.follow(result, Gaps(missing, failed, inherited.single_precision))

    def _compared(self, call: Call, column: Any) -> Rows:
        """Return the rows in which a function does not fill this column's gaps, as it may others'.

        It is given the column in a nullable dtype, whose comparisons are missing and not False.
        """
        if (absent := self.gaps(column).absent) is False:
            return False

        def prepared(value: Any) -> Any:
            ready = copy.copy(self._prepared(value, call))
            return as_nullable(ready) if value is column else ready

        try:
            return self._nans(self._made(call, prepared))
        except Exception:  # np.where, for one, takes no missing condition
            return absent

    def _chosen(self, step: Step, first: Any, second: Any, *others: Any, **options: Any) -> Gaps:
        """Return the gaps of a choice: those of its conditions, and of the branch that is taken."""
        other = others[0] if others else options.get("other", options.get("default"))
        if step.name == "select":
            branches = list(zip(first, second, strict=True))
        elif step.kind != "method":
            branches = [(first, second)]
        elif step.name == "where":
            branches = [(second, first)]
        else:
            branches, other = [(second, other)], first
        missing, failed, _ = self.gaps(other)
        for condition, value in reversed(branches):
            holds = pd.array(condition, "boolean").to_numpy(bool, na_value=False)
            tested, taken = self.gaps(condition), self.gaps(value)
            missing = tested.missing | np.where(holds, taken.missing, missing)
            failed = tested.failed | np.where(holds, taken.failed, failed)
        return Gaps(_or_false(missing), _or_false(failed))


def _or_false(rows: Rows) -> Rows:
    return rows if rows is not False and np.count_nonzero(rows) else False


def _without(rows: Rows, others: Rows) -> Rows:
    return rows if others is False else rows & ~others
