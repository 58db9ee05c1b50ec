"""Refuse responses, trials and offsets that a model cannot have."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formulareg.design.columns import RESPONSE
from formulareg.design.rows import describe_rows
from formulareg.design.sample import Sample
from formulareg.errors import DataError
from formulareg.fitting.glm.families import Gamma
from formulareg.fitting.glm.specification import OFFSETS, Specification
from formulareg.fitting.source import FitData, rough_means
from formulareg.linalg.arrays import Floats, Mask
from formulareg.linalg.blocks import rounded_means

_WHOLE = 1e-7  # how near a count must be to a whole number


class Overview(NamedTuple):
    """What a first pass finds of the rows.

    Attributes
    ----------
    specification
        With what the rows add to it.
    shift
        A rough mean of each subterm.
    weight, total, successes
        The sums of the prior weights; of those times the response as it was given; and of the same
        without the trials.
    least, greatest
        The range of the response as it was given.
    """

    specification: Specification
    shift: Floats
    weight: float
    total: float
    successes: float
    least: float
    greatest: float

    @property
    def average(self) -> float:
        """The weighted mean of the response, as a share if it is binomial."""
        return (self.total if self.specification.holds_shares else self.successes) / self.weight


def overview(data: FitData, specification: Specification) -> Overview:
    """Pass over the rows, and refuse any that the model cannot have."""
    found: Overview = data.source.reduce(lambda sample: _examine(specification, sample), _merge)
    found.shift[-1] = 0  # the working response is not shifted
    specification = found.specification
    if specification.holds_shares and found.greatest > 1:
        raise DataError(
            "With trials=, the response must be whole counts of successes, or else shares from 0 "
            f"to 1; it has fractions, and values up to {found.greatest:g}. Divide a percentage "
            "by 100."
        )
    name, average = data.design.response.name, found.average
    if specification.family.is_discrete and average in (0, int(specification.is_binomial)):
        outcome = "a success in every trial" if average else "0 in every row"
        raise DataError(
            f"The response {name} is {outcome}, so there is nothing to model. Check any filter."
        )
    link = specification.link_name
    if (link == "log" and average <= 0) or (link == "inverse" and not average):
        raise DataError(f'The mean of {name} is {average:g}, so use link="identity", not {link!r}.')
    return found


def _merge(parts: list[Overview]) -> Overview:
    specifications, shifts, *sums, least, greatest = zip(*parts, strict=True)
    specification = replace(
        specifications[0],
        holds_shares=any(one.holds_shares for one in specifications),
        holds_counts=all(one.holds_counts for one in specifications),
    )
    shift, (weight, total, successes) = rounded_means(np.array(shifts).T), map(math.fsum, sums)
    return Overview(specification, shift, weight, total, successes, min(least), max(greatest))


def _examine(specification: Specification, sample: Sample) -> Overview:
    columns = check_extras(sample)
    y, name = sample.response(), sample.design.response.name
    least, greatest = float(y.min()), float(y.max())

    def refuse(wrong: Mask, problem: str, remedy: str) -> None:
        _refuse(sample, wrong, f"The response {name} {problem}", remedy)

    family, trials = specification.family, specification.trials_of(sample)
    if isinstance(family, Gamma) and least <= 0:
        remedy = 'The gamma family needs values above 0. For zeros, use family="quasipoisson".'
        refuse(y <= 0, "is 0 or negative", remedy)
    whole = not family.is_discrete or _is_whole(sample, y)
    if columns or not whole:
        shares = specification.holds_shares or (specification.is_binomial and not whole)
        specification = replace(
            specification, columns=columns, holds_shares=shares, holds_counts=whole
        )
    if specification.is_binomial and not specification.has_trials:
        _check_binary(specification, y, (least, greatest), refuse)
    elif family.is_discrete and least < 0:
        remedy = "A count cannot be. If that is a code for a missing value, replace it by NaN."
        refuse(y < 0, "is negative", remedy)
    elif specification.is_binomial and whole:
        refuse(y > trials + _WHOLE, "exceeds its trials", "trials= counts successes and failures.")
    if "trials" in columns:  # a row with no trials is not used, but must have no successes either
        wrong = (sample.extras["trials"].numbers == 0) & (sample.values[RESPONSE][0] > 0)
        if wrong.any():
            rows = describe_rows(np.flatnonzero(wrong), sample.all_index)
            raise DataError(
                f"The response {name} exceeds its trials, of 0, in {rows}. Correct them."
            )
    weights = sample.row_weights()
    if weights is None and not specification.has_trials:
        weight, total = float(len(y)), float(y.sum())
        successes = total
    else:
        weights = np.ones(len(y)) if weights is None else weights
        prior = weights * trials
        weight, total, successes = float(prior.sum()), float(prior @ y), float(weights @ y)
    return Overview(specification, rough_means(sample), weight, total, successes, least, greatest)


def _is_whole(sample: Sample, y: Floats) -> bool:
    is_integer = sample.values[RESPONSE].dtype.kind in "iub"
    return is_integer or bool(np.abs(y - np.rint(y)).max() <= _WHOLE * min(y.max(), 1))


def _check_binary(
    specification: Specification,
    y: Floats,
    ends: tuple[float, float],
    refuse: Callable[[Mask, str, str], None],
) -> None:
    """Refuse a binomial response with no trials unless it is 0 or 1."""
    least, greatest = ends
    if least < 0 or greatest > 1:
        if ((y == least) | (y == greatest)).all():
            remedy = f"If it is a code, say which value is the event, as in event={greatest:g}."
        else:
            remedy = (
                'For a count of successes, pass trials=, as in trials="n". If some values are '
                "codes for a missing answer, set them to NaN."
            )
        refuse((y < 0) | (y > 1), "is neither 0 nor 1", remedy)
    if specification.holds_shares and not specification.is_quasi:
        remedy = (
            'Pass the number of trials behind each share, as in trials="n". If it is not a share '
            'of trials, use family="quasibinomial".'
        )
        refuse((y > 0) & (y < 1), "is a share", remedy)


def check_extras(sample: Sample) -> dict[str, str]:
    """Refuse trials and offsets that cannot be such, and return their names by option."""
    names = {}
    for option in (*OFFSETS, "trials"):
        if (column := sample.extras.get(option)) is None:
            continue
        names[option], label = column.name, f"{option}= ({column.name})"
        if column.kind not in ("number", "boolean", "duration"):
            raise DataError(f"{label} must hold numbers. Try pd.to_numeric.")
        values = sample.used(column.numbers)
        remedy = "Correct those rows, or leave them out."
        _refuse(sample, np.isinf(values), f"{label} is infinite", remedy)
        if option == "exposure":
            remedy = f"No event can happen in no time. {remedy}"
            _refuse(sample, values <= 0, f"{label} is 0 or negative", remedy)
        elif option == "trials":
            wrong = (values < 1 - _WHOLE) | (np.abs(values - np.rint(values)) > _WHOLE)
            _refuse(sample, wrong, f"{label} is not a whole number from 1 up", remedy)
    return names


def _refuse(sample: Sample, wrong: Mask, problem: str, remedy: str) -> None:
    if wrong.any():
        rows = describe_rows(np.flatnonzero(wrong), sample.index)
        raise DataError(f"{problem} in {rows}. {remedy}")


def with_new_offsets(sample: Sample, specification: Specification) -> Sample:
    """Give new rows the offsets that the fitted ones had, from the columns of the same names."""
    assert sample.source
    extras, complete = {}, np.ones(len(sample.all_index), dtype=bool)
    for option in (option for option in OFFSETS if option in specification.columns):
        name = specification.columns[option]
        if name not in sample.source and option not in sample.source:
            wanted = option if name.startswith(("the ", "derived from ")) else name
            raise DataError(
                f"The model was fitted with {option}=, so the new data need a column {wanted!r}. "
                f"For the rate per unit, set it to {int(option == 'exposure')}."
            )
        extras[option] = sample.source[name if name in sample.source else option]
        complete[extras[option].missing] = False
    if not complete.all():
        sample = sample.using(sample.used(complete))
    sample = replace(sample, extras=extras)
    check_extras(sample)
    return sample
