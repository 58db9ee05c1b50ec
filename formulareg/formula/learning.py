"""Learn from the fitted rows, once: stateful transforms, summaries of a column, and cut points.

Whatever turns a column into something other than one value for each row is a summary. Its value is
kept under the text of its step, and new rows are given that value.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.variable import NOWHERE, Variable, values_of
from formulareg.errors import DataError
from formulareg.formula.operands import ARRAYS, spread
from formulareg.formula.rewrite import Step
from formulareg.formula.transforms import Transform
from formulareg.linalg.arrays import Ints, Mask

Learned = dict[str, Any]  # what each step has learnt, by its text
MOST_REPEATED_ROWS = 50_000_000


@dataclass
class PartialState(Exception):
    """What one step learnt from one partition. Evaluation stops until all have been merged."""

    call: str
    state: Any
    lacking: Ints


@dataclass(eq=False, slots=True)
class Learning:
    """What an expression's steps know, and the rows from which they learn the rest.

    Attributes
    ----------
    keep
        The rows that are fitted; None for all.
    partition
        Whether the rows are only some of the data.
    frozen
        Whether the fit is over, so that nothing may be learnt from these rows.
    counts
        The number of identical rows that each stands for.
    """

    learned: Learned
    keep: Mask | None
    index: pd.Index
    partition: bool = False
    frozen: bool = False
    counts: Ints | None = None
    turns: dict[str, int] = field(default_factory=dict)

    def key(self, step: Step) -> str:
        """Return a step's text, with a number for each turn of a loop after the first."""
        if not step.in_loop:
            return step.text
        turn = self.turns[step.text] = self.turns.get(step.text, 0) + 1
        return step.text if turn == 1 else f"{step.text}#{turn}"

    def remember(self, key: str, learn: Callable[[], Any]) -> Any:
        """Return what is known under a key, after learning it if that is allowed."""
        if key not in self.learned:
            if self.frozen:
                raise DataError(f"the model does not hold the fitted value of {key}. Fit it again")
            if self.partition:  # a summary cannot be put together from those of the parts
                raise PartialState(key, None, NOWHERE)
            self.learned[key] = learn()
        return self.learned[key]

    def is_by_row(self, value: Any) -> bool:
        """Tell whether a value has one element for each row, in the order of the rows."""
        if not isinstance(value, ARRAYS) or value.shape[:1] != self.index.shape:
            return False
        return not isinstance(value, (pd.Series, pd.DataFrame)) or value.index.equals(self.index)

    def is_summary(self, value: Any) -> bool:
        """Tell whether a value is plain data in which the rows are no longer to be found."""
        if isinstance(value, ARRAYS):
            return len(self.index) not in value.shape
        if isinstance(value, list | tuple | set | dict):
            return len(value) != len(self.index) and not any(map(self.is_by_row, value))
        return pd.api.types.is_scalar(value)

    def rows(self, usable: Mask | None) -> Ints | None:
        """Return the positions of the usable rows, each as often as it counts; None for all."""
        if self.counts is None:
            return None if usable is None else np.flatnonzero(usable)
        counts = self.counts if usable is None else self.counts * usable
        if counts.sum() > MOST_REPEATED_ROWS:
            raise DataError(
                f"it needs each counted row by itself, and there are over {MOST_REPEATED_ROWS:,}. "
                "Use center(), standardize() or poly(), or make it a column before fitting"
            )
        return np.repeat(np.arange(len(counts)), counts)

    def taken(self, value: Any, rows: Ints | None) -> Any:
        """Return some rows of a value that has rows, and any other value as it is."""
        if rows is None or not self.is_by_row(value):
            return value
        return value.take(rows, axis=0)

    def fitted(self, complete: Mask | None) -> Mask | None:
        """Return the rows that are both fitted and complete; None for all."""
        if complete is None or self.keep is None:
            return self.keep if complete is None else complete
        return self.keep & complete

    def cut(self, key: str, function: Any, /, *arguments: Any, **options: Any) -> Any:
        """Run `pd.cut` or `pd.qcut`, with the edges that it chose in the fit."""
        given = dict(inspect.signature(function).bind(*arguments, **options).arguments)
        if function is pd.cut and not pd.api.types.is_scalar(given["bins"]):
            return function(**given)

        def edges() -> Any:
            column = self.taken(given["x"], self.rows(None))
            return function(**given | {"x": column, "retbins": True})[1]

        fixed = given | {"bins": self.remember(key, edges)}
        if fixed.pop("q", None) is not None:
            fixed["include_lowest"] = True
        return pd.cut(**fixed)

    def transform(
        self,
        key: str,
        transform: Transform,
        arguments: list[Any],
        options: dict[str, Any],
        *,
        missing: Mask | None,
        everywhere: bool,
    ) -> Any:
        """Apply a transform to the complete rows that are fitted, or else `everywhere` it can be.

        `missing` holds the rows in which an argument is missing, whether or not its value shows it.
        """
        given, complete = list(arguments), None if missing is None else ~missing
        for i in (i for i, argument in enumerate(arguments) if self.is_by_row(argument)):
            variable = Variable("its argument", values_of(given[i]))
            if transform.builtin:
                if variable.kind == "label":
                    raise TypeError("it takes numbers")
                given[i] = variable.numbers
            if len(variable.not_finite):
                complete = np.ones(len(variable), dtype=bool) if complete is None else complete
                complete[variable.not_finite] = False
        usable = self.fitted(complete)
        if key not in self.learned and not self.frozen:
            state = self._learn(transform, given, options, usable)
            if self.partition and not transform.is_given(*given, **options):
                lacking = NOWHERE if missing is None else np.flatnonzero(missing)
                raise PartialState(key, state, lacking)
            self.learned[key] = state
        wanted = complete if everywhere else usable
        rows = None if wanted is None else np.flatnonzero(wanted)
        given = [self.taken(argument, rows) for argument in given]
        result = transform.apply(self.remember(key, dict), *given, **options)
        if rows is not None:
            return spread(result, rows, self.index)
        if any(isinstance(a, pd.Series) for a in arguments) and np.ndim(result) == 1:
            return pd.Series(values_of(result), self.index, copy=False)
        return result

    def _learn(
        self, transform: Transform, given: list[Any], options: dict[str, Any], usable: Mask | None
    ) -> Any:
        if usable is not None and not usable.any():
            raise DataError("its argument is missing or infinite in every row")
        if self.counts is not None and transform.takes_counts:
            rows = None if usable is None else np.flatnonzero(usable)
            options = options | {"counts": self.taken(self.counts, rows)}
        else:
            rows = self.rows(usable)
        return transform.learn(*(self.taken(argument, rows) for argument in given), **options)
