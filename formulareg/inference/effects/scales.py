"""The scale on which adjusted means are shown: that of the model, or the response's own."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulareg.errors import FormularegError
from formulareg.fitting.fit import Fit
from formulareg.fitting.links import IDENTITY, through_link
from formulareg.inference.prediction.back_transform import read_inverse, smearing
from formulareg.linalg.arrays import Floats


class Scale(NamedTuple):
    """The way back from the scale on which a model is linear, which `name` names.

    Attributes
    ----------
    interval
        From means, errors and critical values there, it gives means, errors and limits here.
    direction
        1 if the way back keeps the means' order, and −1 if it reverses it.
    ratio, exponent
        The name of exp(`exponent` × a difference there), if that is a ratio here.
    """

    name: str
    interval: Callable[[Floats, Floats, Floats], list[Floats]]
    direction: float
    ratio: str | None
    exponent: float = 1.0

    def means(self, fit: Fit, functions: Floats) -> Floats:
        """Take linearised means back to this scale, by the chain rule."""
        there = fit.estimates.combine(functions[:, :-1]).estimate + functions[:, -1]
        zeros = np.zeros(len(there))
        values, own_se, *_ = self.interval(there, zeros, zeros)  # smearing has an error of its own
        slopes = np.sqrt(self.interval(there, zeros + 1, zeros)[1] ** 2 - own_se**2)
        return fit.linearised(values, functions[:, :-1] * self.direction * slopes[:, None])

    def ratios(self, differences: pd.DataFrame) -> pd.DataFrame:
        """Turn an estimates frame of differences into ratios. The tests stay as they are."""
        with np.errstate(over="ignore"):
            ratio, *ends = np.exp(
                self.exponent * differences[["estimate", "lower", "upper"]].T.values
            )
        lower, upper = np.sort(ends, axis=0)
        se = ratio * abs(self.exponent) * differences["se"]
        statistic = differences["statistic"] * np.sign(self.exponent)
        return differences.assign(
            estimate=ratio, se=se, statistic=statistic, lower=lower, upper=upper
        )


def read_scale(fit: Fit, scale: str, back_transform: str | None) -> Scale | None:
    """Return the scale that the options ask for; None for that on which the model is linear."""
    link = fit.link_for(scale)
    if back_transform is not None:
        inverse = read_inverse(fit, back_transform)
        interval = inverse.interval
        if back_transform == "mean":
            if fit.weights_name:
                raise FormularegError(
                    'With weights, back_transform="mean" depends on the weight of a new row. Pass '
                    '"median", or use predict() with weights=.'
                )
            interval = smearing(fit, inverse, np.ones(1)).interval
        direction = float(np.sign(inverse.before.slope * inverse.after.slope))
        ratio = "ratio" if inverse.is_log and not inverse.after.offset else None
        return Scale(fit.design.response.name, interval, direction, ratio, inverse.before.slope)
    if link is IDENTITY:
        return None
    direction = float(np.sign(link.derivative(np.ones(1))[0]))
    return Scale(f"the {link.name} link", partial(through_link, link), direction, fit.ratio_name)


def scale_notes(fit: Fit, scale: str) -> list[str]:
    """Name the scale of results that were not transformed back, unless it is plainly a column's."""
    if fit.link is IDENTITY:
        is_column = fit.design.formula.response.bare
        return [] if is_column else [f"Results are on the scale of {fit.design.response.name}."]
    name = "the response" if scale == "response" else f"the {fit.link.name} link"
    return [f"Results are on the scale of {name}."]
