"""What is known of a call while an expression is run, and of the gaps in its arguments."""

from typing import Any, NamedTuple

import numpy as np

from formulareg.formula.expression import MISSING_AWARE, Step
from formulareg.formula.learning import REDUCTIONS
from formulareg.formula.scope import is_users

Rows = Any  # a mask, or False for no rows


class Gaps(NamedTuple):
    """The rows in which a value is missing, and those in which arithmetic failed, as in log(-1).

    `single_precision` says whether the value comes from float32 columns alone.
    """

    missing: Rows = False
    failed: Rows = False
    single_precision: bool = False

    @property
    def absent(self) -> Rows:
        """The rows of either kind."""
        return self.missing | self.failed


class Call:
    """A step with its function and arguments, of which `data` are those that come from the data.

    Attributes
    ----------
    is_arithmetic
        Whether it is an operator or a ufunc, so that a NaN from numbers is a failure.
    handles_missing
        Whether it has its own answer for a missing value. A function of the user's is trusted so
        only with one column, since it might fill one and compare another.
    """

    def __init__(
        self,
        step: Step,
        function: Any,
        arguments: list[Any],
        options: dict[str, Any],
        data: list[Any],
    ) -> None:
        self.step, self.function, self.data = step, function, data
        self.arguments, self.options = arguments, options
        self.is_arithmetic = step.kind == "operator" or isinstance(function, np.ufunc)
        self.handles_missing = step.handles_missing
        if len(data) == 1 and not self.is_arithmetic:
            self.handles_missing |= any(map(names_missing_values, [function, *arguments[1:]]))

    @property
    def is_reduction(self) -> bool:
        """Whether it is a summary such as a mean, down the rows and not along each."""
        arguments = self.arguments
        if self.step.name not in REDUCTIONS or self.step.kind == "attribute" or not arguments:
            return False
        has_axis = arguments[1:] and getattr(arguments[0], "ndim", 1) > 1
        axis = self.options.get("axis", arguments[1] if has_axis else 0)
        return not isinstance(axis, int | str) or axis in (0, "index")


def names_missing_values(function: object) -> bool:
    """Tell whether a function of the user's names a method such as ``fillna`` or ``isna``."""
    code = (
        getattr(getattr(function, "func", function), "__code__", None)
        if callable(function)
        else None
    )
    return bool(code and is_users(code) and not MISSING_AWARE.isdisjoint(code.co_names))
