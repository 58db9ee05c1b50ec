"""What a fit remembers of each factor, and how any rows are then encoded by it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulareg.data.text_checks import (
    is_no_then_yes,
    refuse_disguised,
    warn_of_identifiers,
    warn_of_lookalikes,
)
from formulareg.data.variable import Kind, Variable
from formulareg.errors import DataError, listing, unseen_levels
from formulareg.formula.evaluation import Result
from formulareg.formula.learning import Learned
from formulareg.formula.operands import check_kind
from formulareg.linalg.arrays import Mask, narrowest

MOST_COLUMNS = 5_000  # of a design, and so the most levels of a factor
Encoded = NDArray[Any]  # level codes; or numbers of any dtype, a row for each of its columns


@dataclass(frozen=True, eq=False)
class Factor:
    """A factor in patsy's sense: one expression, numeric or categorical.

    Attributes
    ----------
    kind
        ``"label"`` for anything categorical.
    width
        The number of columns of a numeric factor.
    levels
        The levels of a categorical one: those that some fitted row has, in order.
    origin
        For dates, the one from which days are counted.
    learned
        The state of its transforms.
    """

    name: str
    kind: Kind
    learned: Learned
    width: int = 1
    levels: tuple[Any, ...] = ()
    origin: pd.Timestamp | None = None

    @property
    def categorical(self) -> bool:
        """Whether it has levels."""
        return self.kind == "label"


def describe(name: str, result: Result, learned: Learned, keep: Mask | None) -> Factor:
    """Learn a predictor's kind, and its levels or its origin, from the rows kept."""
    variable = result.variable
    if result.has_levels:
        present = _present_levels(variable, keep)
        if len(present) > MOST_COLUMNS:
            some = present[:: len(present) // (MOST_COLUMNS + 1)]
            check_levels(name, result, some, len(variable))
        return Factor(name, "label", learned, levels=_ordered_levels(result, present))
    if variable.kind == "date":
        times = variable.times if keep is None else variable.times[keep]
        return Factor(name, "date", learned, origin=times.min())
    return Factor(name, variable.kind, learned, width=(*variable.data.shape, 1)[1])


def describe_response(name: str, result: Result, learned: Learned) -> Factor:
    """Check that the response is one column of numbers."""
    variable = result.variable
    if result.categorical or variable.kind == "label":
        values = variable.factorized[1].tolist()
        refuse_disguised(variable)
        raise DataError(
            f"The response {name} holds labels ({listing(values, most=3)}), not numbers. To model "
            f"the share of one label, write I({variable.name} == {values[0]!r}) on the left, or "
            "use logit()."
        )
    if variable.kind == "date":
        raise DataError(f"The response {name} holds dates. Subtract a start date to model days.")
    if variable.data.shape[1:] not in ((), (1,)):
        raise DataError(f"The response {name} has several columns. Fit one model for each.")
    return Factor(name, "duration" if variable.kind == "duration" else "number", learned)


def describe_outcomes(
    name: str, result: Result, learned: Learned, keep: Mask | None, event: object
) -> Factor:
    """Learn the two values of a binary response, and put the event last, so that its code is 1."""
    levels = _ordered_levels(result, _present_levels(result.variable, keep))
    if len(levels) != 2:
        wanted = levels[-1] if event is None else event
        remedy = (
            "Correct any misspellings, and set codes for missing values to NaN. If all are real "
            f"outcomes, model one against the rest, as in I({result.variable.name} == {wanted!r})."
        )
        raise DataError(
            f"The response {name} must have two values in the rows that are fitted, but has "
            f"{listing(levels)}. {remedy if len(levels) > 2 else 'Check any filter.'}"
        )
    if event is None:
        ordered = next((pair for pair in (levels, levels[::-1]) if is_no_then_yes(pair)), None)
        if ordered is None:
            raise DataError(
                f"The response {name} is {levels[0]!r} or {levels[1]!r}. Say which is the event, "
                f"as in event={levels[1]!r}."
            )
        event = ordered[1]
    if pd.api.types.is_list_like(event) or event not in levels:
        raise DataError(f"event= must be a value of {name}, {listing(levels)}; got {event!r}.")
    return Factor(name, "label", learned, levels=levels[::-1] if levels[0] == event else levels)


def _present_levels(variable: Variable, keep: Mask | None) -> list[Any]:
    if keep is None and not isinstance(variable.data, pd.Categorical):
        return variable.labels
    counts = np.bincount(variable.codes if keep is None else variable.codes[keep])
    return list(compress(variable.labels, counts.tolist()))


def _ordered_levels(result: Result, present: Iterable[Any]) -> tuple[Any, ...]:
    """Order levels as ``C(levels=...)`` or a categorical dtype does; otherwise sort them."""
    variable, found = result.variable, set(present)
    if result.levels is not None:
        if not pd.api.types.is_list_like(result.levels):
            raise DataError(f"levels= for {variable.name} must be a list; got {result.levels!r}.")
        stated = list(dict.fromkeys(pd.Index(list(result.levels), tupleize_cols=False).tolist()))
        if unstated := found.difference(stated):
            raise DataError(
                f"{variable.name} has values that levels= does not list: "
                f"{listing(sorted(unstated, key=str))}. Add them, or filter those rows out."
            )
    elif isinstance(variable.data, pd.Categorical):
        stated = variable.data.categories.tolist()
    else:
        stated = []
    ordered = [level for level in stated if level in found]
    others = found.difference(ordered)
    try:
        return (*ordered, *sorted(others))
    except TypeError:
        return (*ordered, *sorted(others, key=lambda level: (type(level).__name__, str(level))))


def check_levels(name: str, result: Result, levels: Sequence[Any], rows: int) -> None:
    """Refuse too few or too many levels, or numbers held as text; warn of likely mistakes."""
    if result.variable.is_text and not result.categorical:
        refuse_disguised(result.variable, levels)
    if len(levels) > MOST_COLUMNS:
        raise DataError(
            f"{name} has more than {MOST_COLUMNS:,} levels, the limit on design columns. To adjust "
            f"for it without a coefficient for each, pass absorb={result.variable.name!r}."
        )
    if len(levels) < 2:
        raise DataError(
            f"{name} has only one level, {listing(levels)}, in the rows that are fitted, so its "
            "effect cannot be estimated. Remove it from the formula."
        )
    if result.variable.is_text and not result.categorical:
        warn_of_identifiers(name, len(levels), rows)
    warn_of_lookalikes(name, levels)


def encode(factor: Factor, variable: Variable, keep: Mask | None) -> Encoded:
    """Turn a factor's values into numbers or codes. Rows that are not kept may hold anything."""
    if factor.categorical:
        return _codes(factor, variable, keep)
    check_kind(variable, factor.kind)
    numbers = variable.uncopied if factor.origin is None else variable.days_since(factor.origin)
    columns = numbers.T if numbers.ndim > 1 else numbers[None]
    if len(columns) != factor.width:
        raise DataError(
            f"{factor.name} has {len(columns)} columns here, but {factor.width} in the fitted data."
        )
    return columns


def _codes(factor: Factor, variable: Variable, keep: Mask | None) -> Encoded:
    position = {level: i for i, level in enumerate(factor.levels)}
    found = [position.get(value, -1) for value in variable.labels]
    if -1 in found:
        unseen = [value for value in _present_levels(variable, keep) if value not in position]
        if unseen:
            raise unseen_levels(factor.name, unseen, factor.levels)
    return np.array([*found, -1], dtype=narrowest(len(position))).take(variable.codes)
