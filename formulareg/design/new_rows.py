"""Encode new rows by a fitted design."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.dataset import Dataset
from formulareg.design.columns import RESPONSE
from formulareg.design.factor import Encoded, encode
from formulareg.design.rows import evaluate_rows
from formulareg.design.sample import Design, Sample
from formulareg.errors import FormularegError
from formulareg.formula.evaluation import Binding
from formulareg.formula.expression import ORDERED, Expression
from formulareg.formula.names import Namespace
from formulareg.linalg.arrays import Ints

_SUBSET_ROWS = 24


def encode_rows(design: Design, data: Any, keys: Iterable[str] | None = None) -> Sample:
    """Encode new data's factors, or only `keys`. Incomplete rows are not among those used."""
    if isinstance(data, pd.Series) and design.predictors == [str(data.name)]:
        data = data.to_frame()  # any other Series is one row
    table = data if isinstance(data, Dataset) else Dataset(data, frozen=True)
    names = design.names_in(table)
    values, positions = _encoded(design, names, design.formula.factors if keys is None else keys)
    return Sample(design, table.index, positions, values, names.variables, source=table)


def _encoded(
    design: Design, names: Namespace, keys: Iterable[str]
) -> tuple[dict[str, Encoded], Ints | None]:
    factors = {key: design.response if key == RESPONSE else design.factors[key] for key in keys}
    rows = evaluate_rows(
        [Binding(design.formula.expression(key), names) for key in factors],
        names.table.index,
        learned={factor.name: factor.learned for factor in factors.values()},
        with_options=False,
    )
    values = {
        key: encode(factor, rows.results[factor.name].variable, rows.keep)
        for key, factor in factors.items()
        if rows.results
    }
    return values, None if rows.keep is None else np.flatnonzero(rows.keep)


def depends_on_other_rows(sample: Sample, keys: Iterable[str]) -> Expression | None:
    """Return the first of these factors whose value in a row is not a function of that row.

    An example is ``I(x - x.mean())``. An unknown function is evaluated on a few small subsets of
    the rows, and must give them the values that they have in the whole sample.
    """
    design = sample.design
    names = design.names_in(Dataset.of(sample.variables, sample.all_index))
    for key in keys:
        expression = design.formula.expression(key)
        binding = Binding(expression, names)
        if not binding.inputs or not ORDERED.isdisjoint(expression.attributes):
            return expression
        if not binding.plain and not _same_in_subsets(sample, key):
            return expression
    return None


def _same_in_subsets(sample: Sample, key: str) -> bool:
    design, stored = sample.design, sample.values[key]
    used = sample.used(np.arange(len(sample.all_index)))
    first_column = sample.used(stored if stored.ndim == 1 else stored[0])
    spaced = used[:: -(len(used) // _SUBSET_ROWS + 1)]
    single = used.take([int(first_column.argmin()), int(first_column.argmax()), len(used) // 2, -1])
    for rows in (spaced, spaced[::2], *single[:, None]):
        variables = {name: variable.take(rows) for name, variable in sample.variables.items()}
        names = design.names_in(Dataset.of(variables, sample.all_index[rows]))
        try:
            values, positions = _encoded(design, names, [key])
        except FormularegError:
            return False
        tolerance = 1e-12 * np.abs(first_column).max()
        if positions is not None or not np.allclose(
            values[key], stored[..., rows], 1e-10, tolerance
        ):
            return False
    return True
