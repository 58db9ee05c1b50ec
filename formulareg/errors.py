"""The library's errors and warnings, and the wording that their messages share."""

import difflib
import math
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from numbers import Integral, Real
from types import FrameType

import numpy as np

_IS_QUIET = ContextVar("is_quiet", default=False)


class FormularegError(ValueError):
    """Bad input. The message names the cause and the remedy.

    Examples
    --------
    >>> import formulareg as fr
    >>> try:
    ...     fr.ols("y ~ x", fr.datasets.load("quadratic")).conf_int(alpha=95)
    ... except fr.FormularegError as error:
    ...     print(error)
    alpha must lie between 0 and 1, such as 0.05 for 95% intervals; got 95.
    """


class FormulaError(FormularegError):
    """A formula that cannot be read, or that would not mean what it seems to.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.ols("y ~ x^2", fr.datasets.load("quadratic"))
    Traceback (most recent call last):
    formulareg.errors.FormulaError: ...write I(x**2)...
    """


class DataError(FormularegError):
    """Data that cannot be analysed as they stand.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.ols("y ~ log(x)", {"x": [0, 1, 2], "y": [1, 2, 4]})
    Traceback (most recent call last):
    formulareg.errors.DataError: log(x) is not a finite number in 1 row...
    """


class FormularegWarning(UserWarning):
    """Something about a result that its reader should know.

    Examples
    --------
    >>> import warnings
    >>> import formulareg as fr
    >>> with warnings.catch_warnings(action="ignore", category=fr.FormularegWarning):
    ...     fr.ols("y ~ x + I(2 * x)", fr.datasets.load("quadratic")).aliased
    ['I(2 * x)']
    """


def user_frame() -> tuple[FrameType, int]:
    """Return the innermost frame outside the library, and its distance from the caller."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith(
        ("formulareg.", "functools", "pandas.core.")  # as in frame.pipe(...)
    ):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str) -> None:
    """Issue a `FormularegWarning` that points at the user's line."""
    if not _IS_QUIET.get():
        warnings.warn(message, FormularegWarning, stacklevel=user_frame()[1] + 1)


@contextmanager
def quietly() -> Iterator[None]:
    """Issue none of our warnings in this thread. `warnings.catch_warnings` would affect all."""
    token = _IS_QUIET.set(True)
    try:
        yield
    finally:
        _IS_QUIET.reset(token)


def listing(items: Collection[object], *, most: int = 5, quote: bool = True) -> str:
    """Join the first few items for a message, and count the rest."""
    first = (item.item() if isinstance(item, np.generic) else item for item in islice(items, most))
    shown = ", ".join(
        repr(item) if quote and isinstance(item, str) else str(item) for item in first
    )
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def plural(count: int | np.integer, noun: str) -> str:
    """Write a count with its noun: ``1 row``, ``2,000 rows``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def did_you_mean(name: object, candidates: Iterable[object]) -> str:
    """Return a sentence that offers the nearest candidate, or nothing if none is near."""
    by_folded = {str(candidate).strip().casefold(): candidate for candidate in candidates}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    """Refuse an option's value unless it is one of `choices`."""
    if not (value is None or isinstance(value, str | Real)) or value not in choices:
        allowed = listing(choices, most=len(choices))
        raise FormularegError(f"{option} must be one of {allowed}; got {value!r}.")


def check_whole(
    option: str, value: object, least: int, most: float = math.inf, *, reason: str = ""
) -> None:
    """Refuse an option's value unless it is a whole number in a range, with any `reason`."""
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= most):
        limits = f"from {least}" if math.isinf(most) else f"from {least} to {most:,}"
        raise FormularegError(f"{option} must be a whole number {limits}{reason}; got {value!r}.")


def check_alpha(alpha: float) -> None:
    """Refuse a significance level outside (0, 0.5]. A greater one is a confidence level."""
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise FormularegError(
            f"alpha must lie between 0 and 1, such as 0.05 for 95% intervals; got {alpha!r}."
        )
    if alpha > 0.5:
        raise FormularegError(
            f"alpha is the significance level, so alpha={alpha:g} would give "
            f"{100 * (1 - alpha):.10g}% intervals. For {100 * alpha:.10g}%, pass "
            f"alpha={1 - alpha:.10g}."
        )


def unseen_levels(name: str, unseen: Collection[object], fitted: Collection[object]) -> DataError:
    """Return the error for new rows whose levels the fitted rows did not have."""
    near = did_you_mean(next(iter(unseen)), islice(fitted, 10_000))
    return DataError(
        f"{name} has no level {listing(unseen)} in the fitted data, only {listing(fitted)}.{near} "
        "Correct those rows, or leave them out."
    )
