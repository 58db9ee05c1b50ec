"""What is known of a call while an expression is run, and of the gaps in its arguments."""

from typing import Any, NamedTuple

import numpy as np

from formulareg.formula.rewrite import CHOICES, MISSING_AWARE, REDUCTIONS, Step
from formulareg.formula.scope import names_in, users_code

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
        Whether it has its own answer for a missing value.
    users_code
        Any of the user's own code that it runs, also through ``apply`` or ``pipe``.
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
        functions = [function, *filter(callable, arguments[1:])]
        self.users_code = users_code(*functions)
        self.handles_missing = step.handles_missing or any(map(handles_missing, functions))

    @property
    def is_choice(self) -> bool:
        """Whether it takes each row from one of its arguments, as ``np.where`` does."""
        return self.step.name in CHOICES and not users_code(self.function)

    @property
    def is_reduction(self) -> bool:
        """Whether it is a summary such as a mean, down the rows and not along each."""
        arguments = self.arguments
        if self.step.name not in REDUCTIONS or self.step.kind == "attribute" or not arguments:
            return False
        has_axis = arguments[1:] and getattr(arguments[0], "ndim", 1) > 1
        axis = self.options.get("axis", arguments[1] if has_axis else 0)
        return not self.users_code and (not isinstance(axis, int | str) or axis in (0, "index"))


def handles_missing(function: object) -> bool:
    """Tell whether a function is one such as ``isna``, or is the user's and names such a one."""
    if code := users_code(function):
        return not MISSING_AWARE.isdisjoint(names_in(*code))
    return callable(function) and getattr(function, "__name__", "") in MISSING_AWARE
