"""Divide rows into groups: by the values of several columns together, or by a `pd.Grouper`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.variable import Variable, ranks, values_of
from formulareg.errors import DataError
from formulareg.linalg.arrays import Codes, Ints, narrowest


def group_codes(by: Sequence[Variable]) -> tuple[Ints, pd.Index]:
    """Number the combinations of values that occur, in sorted order; -1 where one is missing."""
    codes, keys = np.zeros(len(by[0]), dtype=np.intp), list[pd.Index]()
    for variable in by:
        own, labels = variable.factorized
        if not isinstance(variable.data, pd.Categorical):
            places = ranks(labels)
            own = np.append(places, -1).astype(narrowest(len(labels))).take(own)
            labels = labels.take(np.argsort(places))
        codes, keys = crossed(codes, keys, own, labels)
    names = [variable.name for variable in by]
    if len(by) == 1:
        return codes, keys[0].rename(names[0])
    return codes, pd.MultiIndex.from_arrays(keys, names=names)


def crossed(
    groups: Ints, keys: list[pd.Index], codes: Codes, labels: pd.Index
) -> tuple[Ints, list[pd.Index]]:
    """Split groups by a further variable's codes. `keys` has each variable's label by group."""
    complete, result = (groups >= 0) & (codes >= 0), np.full(len(groups), -1)
    result[complete], pairs = pd.factorize((groups * len(labels) + codes)[complete], sort=True)
    earlier, latest = np.divmod(pairs, len(labels))
    return result, [*(key[earlier] for key in keys), labels[latest]]


def interaction(name: str, factors: Sequence[Variable]) -> Variable:
    """Return the factor whose levels are the combinations that occur, as tuples."""
    codes, keys = group_codes(factors)
    return Variable(name, pd.Categorical.from_codes(codes, keys.to_flat_index()))


def grouped_by(grouper: Any, column: Variable | None, index: pd.Index) -> Variable:
    """Return each row's label under a `pd.Grouper`, whose key is `column` or else in the index."""
    frame = pd.DataFrame({} if column is None else {grouper.key: column.data}, index)
    frame[position := object()] = np.arange(len(frame))
    try:
        groups = frame.groupby(grouper, observed=True)[[position]]
        members = {label: rows.to_numpy()[:, 0] for label, rows in groups if len(rows)}
    except (TypeError, ValueError, AssertionError) as error:
        raise DataError(
            f"The Grouper cannot divide these rows ({error}). With freq=, its key= must name a "
            "column of dates; convert text with pd.to_datetime."
        ) from None
    codes = np.full(len(frame), -1)
    for code, rows in enumerate(members.values()):
        codes[rows] = code
    name = grouper.key or (grouper.level if isinstance(grouper.level, str) else index.name)
    labels = values_of(pd.Index(list(members)))
    return Variable(str(name or "group"), pd.api.extensions.take(labels, codes, allow_fill=True))
