"""The exposure and the offset at which means and effects are given."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from formulareg.data.variable import Variable
from formulareg.design.sample import Sample
from formulareg.errors import FormularegError
from formulareg.fitting.fit import Fit


@dataclass(frozen=True, eq=False)
class Offsets:
    """A model's offset and exposure, with any values that ``at=`` has `stated` for them."""

    fit: Fit
    stated: dict[str, float]

    @classmethod
    def taken_from(cls, fit: Fit, at: object) -> tuple[Self, object]:
        """Read what `at` says of them, by column or by option, and return the rest of it."""
        if not isinstance(at, Mapping):
            return cls(fit, {}), at
        rest, stated = dict(at), {}
        for option, column in fit.offset_columns.items():
            for key in {option, column}.intersection(rest).difference(fit.design.predictors):
                least = 0 if option == "exposure" else -math.inf
                stated[option] = _number(rest.pop(key), f"at= for {key}", least)
        return cls(fit, stated), rest

    def of_means(self, offset: float | None) -> tuple[float, list[str]]:
        """Return the known part of an adjusted mean's linear predictor, and notes that state it.

        Unless `offset` gives all of it, the exposure is 1 and the offset is at its mean.
        """
        columns, total, notes = self.fit.offset_columns, 0.0, []
        if offset is not None:
            if self.fit.has_normal_errors:
                raise FormularegError("offset= is for models from glm(). This one has none to set.")
            if self.stated:
                raise FormularegError("The offset is given twice. Leave out offset=, and keep at=.")
            return _number(offset, "offset=", -math.inf), [f"The offset is held at {offset:.4g}."]
        if "offset" in self.stated:
            total = self.stated["offset"]
            notes.append(f"The offset is held at {total:.4g}.")
        elif "offset" in columns:
            total = self.fit.source.reduce(_offset_total, math.fsum) / self.fit.nobs
            notes.append(f"The offset is held at {total:.4g} (its mean).")
        if "exposure" in columns:
            exposure = self.stated.get("exposure", 1)
            units = "unit" if exposure == 1 else f"{exposure:,.10g} units"
            total += math.log(exposure)
            notes.append(f"Results are per {units} of {columns['exposure']}.")
        return total, notes

    def of_rows(self, sample: Sample) -> tuple[Sample, list[str]]:
        """Give every row the stated values, and return notes on those and on the others."""
        extras, notes = dict(sample.extras), []
        for option, column in self.fit.offset_columns.items():
            if (value := self.stated.get(option)) is None:
                notes.append(f"Each row keeps its own {option} ({column}).")
            else:
                extras[option] = Variable(column, np.full(len(sample.all_index), value))
                notes.append(f"In every row, the {option} ({column}) is set to {value:,.10g}.")
        return replace(sample, extras=extras), notes


def _number(given: object, option: str, above: float) -> float:
    if not (isinstance(given, Real) and above < float(given) < math.inf):
        limit = " above 0" if above == 0 else ""
        raise FormularegError(f"{option} takes one number{limit}; got {given!r}.")
    return float(given)


def _offset_total(sample: Sample) -> float:
    return float(sample.used(sample.extras["offset"].numbers) @ sample.counts_or_ones())
