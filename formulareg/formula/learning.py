"""Run stateful transforms, such as ``center(x)``, and summaries, such as ``x.mean()``."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.variable import NOWHERE, Variable, values_of
from formulareg.errors import DataError
from formulareg.formula.transforms import Transform
from formulareg.linalg.arrays import Ints, Mask

Learned = dict[str, Any]  # the state of each call that learns, by the text of the call


@dataclass
class PartialState(Exception):
    """What one call learnt from one partition. Evaluation stops until all have been merged."""

    call: str
    state: Any
    lacking: Ints


@dataclass(eq=False, slots=True)
class Learning:
    """What an expression's calls know, and the rows from which they learn the rest.

    Attributes
    ----------
    keep
        The rows that matter; None for all.
    partition
        Whether the rows are only some of the data.
    frozen
        Whether the fit is over, so that nothing may be learnt from these rows.
    """

    learned: Learned
    keep: Mask | None
    index: pd.Index
    partition: bool = False
    frozen: bool = False
    calls: dict[str, int] = field(default_factory=dict)

    def _numbered(self, call: str) -> str:
        """Return a call's key: its text, and a number if it is made again, as in a loop."""
        count = self.calls[call] = self.calls.get(call, 0) + 1
        key = call if count == 1 else f"{call}#{count}"
        if self.frozen and key not in self.learned:
            raise DataError(f"the model does not hold the fitted value of {call}. Fit it again")
        return key

    def _by_row(self, value: object) -> bool:
        arrays = np.ndarray, pd.Series, pd.DataFrame
        return isinstance(value, arrays) and value.shape[:1] == self.index.shape

    def reduce(self, call: str, function: Any, /, *arguments: Any, **options: Any) -> Any:
        """Summarise the rows kept, as in ``x.mean()``, and remember the result."""
        if not arguments or not self._by_row(arguments[0]):
            return function(*arguments, **options)
        axis = options.get("axis", arguments[1] if arguments[1:] and arguments[0].ndim > 1 else 0)
        if isinstance(axis, int | str) and axis not in (0, "index"):  # along each row
            return function(*arguments, **options)
        if (call := self._numbered(call)) in self.learned:
            return self.learned[call]
        first, *others = arguments
        if self.keep is not None:
            first = first[self.keep]
            options = {k: v[self.keep] if self._by_row(v) else v for k, v in options.items()}
        self.learned[call] = function(first, *others, **options)
        return self.learned[call]

    def transform(self, call: str, transform: Transform, /, *arguments: Any, **options: Any) -> Any:
        """Apply a transform to the complete rows kept, after learning from them if need be."""
        call = self._numbered(call)
        given, lacking, usable = list(arguments), NOWHERE, self.keep
        positions = [i for i, argument in enumerate(given) if self._by_row(argument)]
        for i in positions:
            variable = Variable("its argument", values_of(given[i]))
            if transform.builtin:
                if variable.kind == "label":
                    raise TypeError("it takes numbers")
                given[i] = variable.numbers
            if len(variable.not_finite):
                usable = np.ones(len(variable), dtype=bool) if usable is None else usable.copy()
                usable[variable.not_finite] = False
                lacking = np.union1d(lacking, variable.missing)
        if usable is not None:
            if call not in self.learned and not usable.any():
                raise DataError("its argument is missing or infinite in every row")
            for i in positions:
                given[i] = given[i][usable]
        if call not in self.learned:
            state = transform.learn(*given, **options)
            if self.partition and not transform.is_given(*given, **options):
                raise PartialState(call, state, lacking)
            self.learned[call] = state
        result = transform.apply(self.learned[call], *given, **options)
        if usable is not None:
            complete = np.asarray(result)
            dtype = float if complete.dtype.kind in "fiu" else object
            result = np.full((len(usable), *complete.shape[1:]), np.nan, dtype=dtype)
            result[usable] = complete
        if positions and isinstance(arguments[positions[0]], pd.Series) and np.ndim(result) == 1:
            return pd.Series(values_of(result), self.index, copy=False)
        return result
