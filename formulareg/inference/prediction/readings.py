"""What inverse prediction is asked: the readings of the response, and the column to find."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.variable import Variable, values_of
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError, FormularegError, check_choice, listing
from formulareg.fitting.fit import Fit
from formulareg.inference.effects.variables import readers, variable_names
from formulareg.inference.prediction.back_transform import read_inverse
from formulareg.inference.prediction.intervals import read_kind, weights_of_new_rows
from formulareg.linalg.arrays import Floats

MOST_READINGS = 100_000


class Readings(NamedTuple):
    """Values of the response: as given, and as `targets` on the scale of the linear predictor.

    `noise` is the variance of each one's own error, and is 0 if it stands for a mean.
    """

    labels: pd.Index
    targets: Floats
    noise: Floats
    notes: list[str]


def read_readings(
    fit: Fit, y: Any, kind: str | None, back_transform: str | None, weights: Any
) -> Readings:
    """Read the options of `inverse_predict` that describe the response."""
    kind, response = read_kind(fit, kind), fit.design.formula.response
    check_choice("back_transform", back_transform, ("median", None))
    values, name = _numbers(y), fit.design.response.name
    notes = [f"The interval holds every value whose {kind} band reaches the reading."]
    with np.errstate(all="ignore"):
        if back_transform:
            targets = read_inverse(fit, back_transform).transformed(values)
            name = next(one.label for one in response.names if one.label in fit.design.variables)
        else:
            targets = fit.link.function(values)
    if not fit.has_normal_errors:  # then a reading is of the mean
        name = "probability" if fit.is_binomial else f"mean of {name}"
        if fit.offset_columns:
            notes.append("The offset is held at 0, so readings are per unit of any exposure.")
    elif not (back_transform or response.bare):
        notes.append(
            f"Readings are values of {name}, as predict() gives. For the original scale of a "
            'logarithm or a root, pass back_transform="median".'
        )
    if (impossible := ~np.isnan(values) & ~np.isfinite(targets)).any():
        advice = " Give it between 0 and 1, as 0.5 for 50%." if name == "probability" else ""
        raise DataError(
            f"No fit of this model can reach {name} = {listing(values[impossible])}.{advice}"
        )
    noise = np.zeros(len(values))
    if kind == "prediction":
        noise += fit.dispersion / _weights(fit, y, len(values), weights)
    return Readings(pd.Index(values, name=name), targets, noise, notes)


def _numbers(y: Any) -> Floats:
    try:
        given = y if pd.api.types.is_list_like(y) else [y]
        variable = Variable("y", values_of(pd.Series(given)))
    except (TypeError, ValueError):
        variable = None
    if variable is None or variable.kind != "number" or isinstance(y, dict) or not len(variable):
        raise DataError("y is a number or a list of numbers, as in inverse_predict([0.4, 0.7]).")
    if len(variable) > MOST_READINGS:
        raise DataError(f"inverse_predict() takes at most {MOST_READINGS:,} readings in one call.")
    return variable.numbers


def _weights(fit: Fit, y: Any, count: int, given: Any) -> Floats:
    index = y.index if isinstance(y, pd.Series) else pd.RangeIndex(count)
    try:
        weights = weights_of_new_rows(
            fit, Sample(fit.design, index, None, {}, {}), given, fitted_rows=False
        )
    except DataError:
        if given is not None:
            raise
        raise DataError(
            "The fit is weighted, so the error of a reading depends on its weight. Pass weights="
            f'{" (1 / σ²)" * fit.has_sigma}, or kind="confidence" for a reading that has no error.'
        ) from None
    if not (weights > 0).all():
        raise DataError("Each reading needs a weight above 0. Correct weights=.")
    return weights


def column_to_find(design: Design, x: object, held: list[str]) -> str:
    """Return the column that `x` names, or else the only number that is not `held`."""
    numbers = [
        name
        for name in design.predictors
        if design.variables[name] == "number" and design.prototypes[name].data.ndim == 1
        if not all(design.factors[key].categorical for key in readers(design, name))
    ]
    names = variable_names(design, x, "x=") or [name for name in numbers if name not in held]
    if len(names) == 1 and names[0] in numbers and names[0] not in held:
        return names[0]
    if not numbers:
        raise FormularegError(
            "inverse_predict() finds the value of a numeric column, and this formula has none. "
            "For a date, fit a column that counts days."
        )
    raise FormularegError(
        f"Say which one of {listing(numbers)} to find, as in x={numbers[0]!r}, and leave it out "
        "of at= and by=."
    )


def fitted_range(name: str, sample: Sample) -> tuple[float, float]:
    """Return a column's least and greatest value in some rows."""
    return sample.ranges[name]
