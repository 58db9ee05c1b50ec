"""Find what each name in a formula stands for: a column, the caller's variable, or ours."""

import builtins
import copy
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
import patsy

from formulareg.data.dataset import Dataset
from formulareg.data.partitions import is_lazy
from formulareg.data.variable import Variable
from formulareg.errors import DataError, FormulaError, did_you_mean, user_frame
from formulareg.formula import syntax
from formulareg.formula.expression import Expression, Name
from formulareg.formula.operands import conformed
from formulareg.formula.parse import Formula
from formulareg.formula.transforms import TRANSFORMS, from_patsy

_FROM_NUMPY = ("log", "log2", "log10", "log1p", "exp", "sqrt", "sin", "cos", "abs")
_FROM_PATSY = ("C", "I", "ContrastMatrix", "Treatment", "Poly", "Sum", "Helmert", "Diff")
PROVIDED: dict[str, Any] = {
    "np": np,
    "pd": pd,
    **{name: getattr(np, name) for name in _FROM_NUMPY},
    **{name: getattr(patsy.builtins, name) for name in _FROM_PATSY},
    **TRANSFORMS,
}
_IN_OTHER_TOOLS = {"factor": "C", "c": "C", "ln": "log", "ns": "cr", "relevel": "C"}
_VECTORS = (np.ndarray, pd.Series, pd.Index, pd.Categorical, list, tuple, range)


@dataclass(frozen=True)
class NotStored:
    """Stands for something of the caller's that a fitted model does not hold."""

    reason: str


def portable(constants: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out patsy's contrasts, which do not pickle and are needed only to build a design."""
    return {
        name: NotStored("is a contrast") if type(value).__module__.startswith("patsy") else value
        for name, value in constants.items()
    }


def callers_variables() -> Mapping[str, Any]:
    """Return the variables that are visible where the user called the library."""
    frame = user_frame()[0]
    return ChainMap(frame.f_locals, frame.f_globals)


class Namespace:
    """Resolves a formula's names against a table, and records what it used.

    Parameters
    ----------
    scope
        The caller's variables, or those that a fit recorded. By default, the present caller's.
    columns
        For new data: the names that were columns in the fit. Only these are read from the table,
        and they must be there. Each may come with an empty column of the fitted dtype.

    Attributes
    ----------
    variables
        The columns used, with any of the caller's vectors that served as one.
    constants
        All else that was taken from the caller.
    """

    def __init__(
        self,
        formula: Formula,
        table: Dataset,
        scope: Mapping[str, Any] | None = None,
        columns: Mapping[str, Variable | None] | None = None,
    ) -> None:
        self.formula, self.table = formula, table
        self._scope, self._columns = scope, columns
        self.variables: dict[str, Variable] = {}
        self.constants: dict[str, Any] = {}

    @property
    def scope(self) -> Mapping[str, Any]:
        """The variables to fall back on."""
        if self._scope is None:
            self._scope = callers_variables()
        return self._scope

    def value(self, expression: Expression, name: Name, *, in_options: bool = False) -> Any:
        """Return the `Variable` or the constant that a name stands for."""
        label = name.label
        is_contrast = in_options and label in _FROM_PATSY
        if not is_contrast and label in (self.table if self._columns is None else self._columns):
            if label not in self.table:
                raise DataError(f"{self.table.absent(label)} The model needs it.")
            variable = self.variables[label] = self.table[label]
            fitted = self._columns[label] if self._columns and not expression.bare else None
            return variable if fitted is None else conformed(variable, fitted)
        if label not in self.scope:
            if label in PROVIDED or hasattr(builtins, label):
                return PROVIDED[label] if label in PROVIDED else getattr(builtins, label)
            raise self.unknown(expression, label)
        value = self._from_scope(expression, label)
        if is_lazy(value):
            remedy = "Name the frame's columns instead; for a single number, call .compute()."
            raise self.error(expression, f"{label!r} is on Dask. {remedy}")
        if name.as_data and self._columns is None and not in_options and self._is_column(value):
            values = self.table.aligned(value, f"The variable {label!r}")
            return self.variables.setdefault(label, Variable(label, values))
        if isinstance(value, pd.DataFrame):
            self.constants[label] = NotStored(
                "is a frame. Name its columns directly in the formula"
            )
        else:
            editable = isinstance(value, (*_VECTORS, dict, set))
            self.constants[label] = copy.copy(value) if editable else value
        return value

    def _is_column(self, value: object) -> bool:
        if isinstance(value, pd.Series):
            return True
        shaped = isinstance(value, _VECTORS) and getattr(value, "ndim", 1) > 0
        return shaped and len(value) == len(self.table.index)  # type: ignore[arg-type]

    def function(self, expression: Expression, name: str) -> Any:
        """Return the function, or the `Transform`, that a call names."""
        theirs = None if name in ("C", "I") else self.scope.get(name)
        if isinstance(theirs, NotStored) or (callable(theirs) and not _is_overridden(name, theirs)):
            theirs = self.constants[name] = self._from_scope(expression, name)
            return from_patsy(theirs) if hasattr(theirs, "__patsy_stateful_transform__") else theirs
        if name in PROVIDED:
            return PROVIDED[name]
        if hasattr(builtins, name):
            return getattr(builtins, name)
        if name in _IN_OTHER_TOOLS or hasattr(np, name):
            advice = f" Write {_IN_OTHER_TOOLS.get(name, f'np.{name}')}(...)."
        else:
            advice = did_you_mean(name, PROVIDED) or " Define or import it before fitting."
        raise self.error(expression, f"There is no function {name!r}.{advice}")

    def _from_scope(self, expression: Expression, label: str) -> Any:
        value = self.scope[label]
        if isinstance(value, NotStored):
            reason, value = value.reason, callers_variables().get(label, value)
            if isinstance(value, NotStored | pd.DataFrame):
                raise self.error(expression, f"The model did not keep {label!r}, which {reason}.")
        return value

    def unknown(self, expression: Expression, label: str) -> FormulaError:
        """Make the error for a name that stands for no column."""
        return self.error(expression, self.table.absent(label))

    def error(self, expression: Expression, message: str) -> FormulaError:
        """Make an error about an expression, unless missing backticks explain it better."""
        awkward = [name for name in self.table.names if not name.isdigit()]
        unquoted = syntax.unquoted_column(self.formula.text, awkward)
        return unquoted or self.formula.error(expression, message)


def _is_overridden(name: str, theirs: object) -> bool:
    """Only the user's own function replaces ours: not math.log, np.poly or a stray object."""
    library = str(getattr(theirs, "__module__", "")).partition(".")[0]
    own = isinstance(theirs, FunctionType) and library not in ("numpy", "patsy")
    return name in PROVIDED and not own
