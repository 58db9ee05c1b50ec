"""Find what each name in a formula stands for: a column, the caller's variable, or ours."""

import builtins
import re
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
from formulareg.errors import DataError, FormulaError, did_you_mean
from formulareg.formula import syntax
from formulareg.formula.expression import Expression
from formulareg.formula.operands import conformed
from formulareg.formula.parse import Formula
from formulareg.formula.rewrite import Name
from formulareg.formula.scope import FrozenFunction, callers_variables, snapshot
from formulareg.formula.splines import SPLINES
from formulareg.formula.transforms import TRANSFORMS, from_patsy


class Reference(patsy.Treatment):  # type: ignore[misc]
    """Treatment coding whose baseline is given as a level, and never as a position."""


def _categorical(data: Any, contrast: Any = None, levels: Any = None, *, ref: Any = None) -> Any:
    """Do as patsy's ``C``, with ``ref=`` for the baseline."""
    if ref is not None and contrast is not None:
        raise DataError("ref= chooses the baseline of Treatment. Give either ref= or a contrast")
    return patsy.builtins.C(data, contrast if ref is None else Reference(ref), levels)


_FROM_NUMPY = ("log", "log2", "log10", "log1p", "exp", "sqrt", "sin", "cos", "abs", "pi")
_FROM_PATSY = ("C", "I", "ContrastMatrix", "Treatment", "Poly", "Sum", "Helmert", "Diff")
PROVIDED: dict[str, Any] = {
    "np": np,
    "pd": pd,
    **{name: getattr(np, name) for name in _FROM_NUMPY},
    **{name: getattr(patsy.builtins, name) for name in _FROM_PATSY},
    "C": _categorical,
    **TRANSFORMS,
    **SPLINES,
}
_IN_OTHER_TOOLS = {
    "factor": "C(...)",
    "c": "C(...) for a factor, or [1, 2] for a list",
    "ln": "log(...)",
    "relevel": 'C(g, ref="b")',
    "lag": "x.shift(), or x.groupby(g).shift() in a panel",
    "ifelse": "np.where(condition, a, b)",
    "pmin": "np.minimum(a, b)",
    "pmax": "np.maximum(a, b)",
    "cut": "pd.cut(...)",
    "s": "ns(x, 4) for a smooth curve",
    "offset": "offset= or exposure= in the call of glm(), or y - z ~ x for ols()",
    "cbind": "the successes alone on the left, and pass trials=",
    "interaction": "a:b",
}
_R_CONSTANTS = {
    "TRUE": "True",
    "T": "True",
    "FALSE": "False",
    "F": "False",
    "NULL": "None",
    "NA": "np.nan",
}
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
            if label in _R_CONSTANTS and not expression.bare:
                advice = f"The data have no column {label!r}. For R's {label}, write"
                raise self.error(expression, f"{advice} {_R_CONSTANTS[label]}.")
            raise self.unknown(expression, label)
        value = self._from_scope(expression, label)
        if is_lazy(value):
            remedy = "Name the frame's columns instead; for a single number, call .compute()."
            raise self.error(expression, f"{label!r} is on Dask. {remedy}")
        if self._columns is None and not in_options and self._is_column(name, value):
            values = self.table.aligned(value, f"The variable {label!r}")
            return self.variables.setdefault(label, Variable(label, values))
        if isinstance(value, pd.DataFrame):
            self.constants[label] = NotStored(
                "is a frame. Name its columns directly in the formula"
            )
        else:
            self._keep(label, value)
        return value

    def _keep(self, label: str, value: object) -> None:
        """Record a variable of the caller's. Those of an earlier fit are copies already."""
        if label not in self.constants:
            self.constants[label] = snapshot(value) if self._columns is None else value

    def _is_column(self, name: Name, value: object) -> bool:
        if isinstance(value, pd.Series):
            return name.as_data or (not name.as_lookup and value.index.equals(self.table.index))
        shaped = name.as_data and isinstance(value, _VECTORS) and getattr(value, "ndim", 1) > 0
        return shaped and len(value) == len(self.table.index)  # type: ignore[arg-type]

    def function(self, expression: Expression, name: str) -> Any:
        """Return the function, or the `Transform`, that a call names."""
        theirs = None if name in ("C", "I") else self.scope.get(name)
        if isinstance(theirs, NotStored) or (callable(theirs) and not _is_overridden(name, theirs)):
            self._keep(name, theirs := self._from_scope(expression, name))
            return from_patsy(theirs) if hasattr(theirs, "__patsy_stateful_transform__") else theirs
        if callable(PROVIDED.get(name)):
            return PROVIDED[name]
        if hasattr(builtins, name):
            return getattr(builtins, name)
        if name in _IN_OTHER_TOOLS or hasattr(np, name):
            advice = f" Write {_IN_OTHER_TOOLS.get(name, f'np.{name}(...)')}."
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
        dotted = re.search(rf"(?<![\w.]){re.escape(label)}(\.\w+\b(?!\())+", expression.name)
        if dotted and any("." in name for name in self.table.names):
            label = dotted[0]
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
    return name in PROVIDED and not (own or isinstance(theirs, FrozenFunction))
