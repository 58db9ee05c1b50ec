"""Encode new rows by a fitted design, and make sure that each depends on itself alone."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.dataset import Dataset
from formulareg.data.variable import NOWHERE, Variable, values_of
from formulareg.design.columns import RESPONSE
from formulareg.design.factor import Encoded, encode
from formulareg.design.rows import evaluate_rows
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError, FormularegError, quietly
from formulareg.formula.evaluation import Binding
from formulareg.formula.expression import Expression
from formulareg.formula.names import Namespace
from formulareg.formula.operands import conformed, operand
from formulareg.linalg.arrays import Ints

_FITTED_ROWS = 100  # that are evaluated again beside new ones


def encode_rows(design: Design, data: Any, keys: Iterable[str] | None = None) -> Sample:
    """Encode new data's factors, or only `keys`. Incomplete rows are not among those used."""
    if isinstance(data, pd.Series) and design.predictors == [str(data.name)]:
        data = data.to_frame()  # any other Series is one row
    table = data if isinstance(data, Dataset) else Dataset(data, frozen=True)
    names = design.names_in(table)
    values, positions = _encoded(design, names, design.formula.factors if keys is None else keys)
    return Sample(design, table.index, positions, values, names.variables, source=table)


def _encoded(
    design: Design, names: Namespace, keys: Iterable[str], exclude: Ints = NOWHERE
) -> tuple[dict[str, Encoded], Ints | None]:
    factors = {key: design.factor(key) for key in keys}
    rows = evaluate_rows(
        [Binding(design.formula.expression(key), names) for key in factors],
        names.table.index,
        learned={factor.name: factor.learned for factor in factors.values()},
        with_options=False,
        exclude=exclude,
    )
    values = {
        key: encode(factor, rows.results[factor.name].variable, rows.keep)
        for key, factor in factors.items()
        if rows.results
    }
    return values, None if rows.keep is None else np.flatnonzero(rows.keep)


def depends_on_other_rows(sample: Sample, keys: Iterable[str]) -> Expression | None:
    """Return the first of these factors whose value in a row is not a function of that row.

    An example is ``x.rank()``. An expression that is not sure to work row by row is evaluated
    again on parts of the sample, which between them hold every row, and must give the same values.
    """
    design = sample.design
    for key, binding in _bindings(sample, keys):
        expression = binding.expression
        if not binding.inputs or expression.uses_order(design.factor(key).learned):
            return expression
        parts = () if binding.plain else _unlike_parts(sample, key, binding)
        if not all(_gives_same_values(key, binding, [(sample, rows)]) for rows in parts):
            return expression
    return None


def differs_beside_fitted(new: Sample, fitted: Sample | None) -> Expression | None:
    """Return the first factor whose values change when new and fitted rows are put together.

    This finds what only the new rows bring out, such as a cap at five standard deviations.
    """
    if fitted is None:  # they are on Dask
        return depends_on_other_rows(new, new.values)
    for key, binding in _bindings(new, new.values):
        if not binding.plain:
            some = fitted.positions_of()[:: len(fitted) // _FITTED_ROWS + 1]
            if not _gives_same_values(key, binding, [(fitted, some), (new, new.positions_of())]):
                return binding.expression
    return None


def check_unchanged(sample: Sample) -> None:
    """Refuse to go on from a fit if a function of the caller's no longer gives its values.

    A fit copies what a plain function reads, but not what a method or a partial function does, and
    a stored model holds only the function's name.
    """
    design = sample.design
    keys = [RESPONSE, *design.factors] if design.constants else []
    for key, binding in _bindings(sample, keys):
        if binding.plain:
            continue
        rows = sample.positions_of()
        unused = np.delete(np.arange(len(sample.all_index)), rows)
        with suppress(DataError), quietly():
            values = _encoded(design, binding.names, [key], unused)[0]
            if values and _agree(values[key][..., rows], sample.values[key][..., rows]):
                continue
        raise design.formula.error(
            binding.expression,
            f"{binding.expression.name} no longer gives the values that were fitted. Restore the "
            "variables that it reads, or fit the model again.",
        )


def check_countable(sample: Sample) -> None:
    """Refuse an expression that looks at other rows, and would take each counted row as one."""
    design = sample.design
    keys = [
        key for key, binding in _bindings(sample, [RESPONSE, *design.factors]) if binding.inputs
    ]
    if expression := depends_on_other_rows(sample, keys):
        raise design.formula.error(
            expression,
            f"{expression.name} looks at other rows, and cannot allow for counts=. Make it a "
            "column before fitting.",
        )


def _bindings(sample: Sample, keys: Iterable[str]) -> Iterator[tuple[str, Binding]]:
    """Yield the factors that are more than a column as it stands."""
    design, names = sample.design, None
    for key in keys:
        expression = design.formula.expression(key)
        if not (expression.bare and expression.names[0].label in design.variables):
            names = names or design.names_in(sample.table())
            yield key, Binding(expression, names)


def _unlike_parts(sample: Sample, key: str, binding: Binding) -> Iterator[Ints]:
    """Divide the rows into parts that are as unlike the whole as can be.

    They are the least, the greatest, the low and the high ones, and those that lack a value.
    """
    used, values = sample.positions_of(), sample.values[key]
    column = sample.used(values if values.ndim == 1 else values[0])
    is_low = column < column.mean()
    gaps = [sample.among_used(variable.missing) for variable in binding.inputs.values()]
    parts = used[[column.argmin()]], used[[column.argmax()]], used[is_low], used[~is_low], *gaps
    return (rows for rows in parts if len(rows))


def _gives_same_values(key: str, binding: Binding, parts: list[tuple[Sample, Ints]]) -> bool:
    """Tell whether some rows of some samples, evaluated together, keep their values."""
    (first, rows), *others = parts
    index = first.all_index[rows].append([sample.all_index[at] for sample, at in others])
    if any(sample.all_index.dtype.kind in "iu" for sample, _ in parts):
        index = pd.RangeIndex(len(index))  # a row's number is no part of the row
    design, variables = first.design, {}
    try:
        for name in (variable.name for variable in binding.inputs.values()):
            pieces = [sample.variables[name].take(at) for sample, at in parts]
            variables[name] = _stacked(pieces, design.prototypes[name]) if others else pieces[0]
        with quietly():
            names = design.names_in(Dataset.of(variables, index))
            values, positions = _encoded(design, names, [key])
    except FormularegError:
        return False
    expected = np.concatenate([sample.values[key][..., at] for sample, at in parts], axis=-1)
    return positions is None and _agree(values[key], expected)


def _stacked(pieces: list[Variable], fitted: Variable) -> Variable:
    arrays: list[Any] = [operand(conformed(piece, fitted)) for piece in pieces]
    if arrays[0].ndim > 1:
        return Variable(fitted.name, np.concatenate(arrays))
    values = values_of(pd.concat(map(pd.Series, arrays)))
    is_single = all(piece.is_single_precision for piece in pieces)
    return Variable(fitted.name, np.asarray(values, np.float32) if is_single else values)


def _agree(found: Encoded, expected: Encoded) -> bool:
    if np.array_equal(found, expected):
        return True
    return np.allclose(found, expected, 1e-10, 1e-12 * np.abs(expected).max())
