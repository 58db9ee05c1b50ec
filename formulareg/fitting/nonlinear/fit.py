"""A nonlinear least-squares fit. Its working regression has the curve's gradient for columns."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from formulareg.data.dataset import Dataset
from formulareg.data.variable import NOWHERE
from formulareg.design.columns import Columns, Term
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError, FormularegError, listing, plural
from formulareg.fitting.estimates import Estimates
from formulareg.fitting.fit import Fit
from formulareg.fitting.least_squares import normal_log_likelihood
from formulareg.fitting.links import Link
from formulareg.fitting.nonlinear.curve import Curve
from formulareg.fitting.nonlinear.descent import minimise
from formulareg.fitting.nonlinear.problem import Parameter, Problem, parameters_of
from formulareg.fitting.nonlinear.search import starting_values
from formulareg.fitting.nonlinear.settings import Settings
from formulareg.fitting.nonlinear.solve import least_squares_point, solution_at
from formulareg.fitting.source import FitData
from formulareg.fitting.working import plain_columns, with_plain_columns
from formulareg.formula.curve import CurveFormula
from formulareg.linalg.arrays import Floats, Ints, Mask, group_means

MOST_PARAMETERS, MOST_GRADIENT_VALUES = 1000, 250_000_000


def fit_curve(data: FitData, curve: Curve, settings: Settings) -> "NonlinearFit":
    """Fit a curve by least squares, with the classical covariance and no warnings."""
    sample, parameters = data.source.whole("nls()"), parameters_of(data.design)
    held = settings.held(parameters)
    free = np.isnan(held).nonzero()[0]
    _check_size(len(free), len(sample))
    problem = Problem.of(curve, sample, settings.limits(parameters))
    with np.errstate(all="ignore"):
        point, failed = least_squares_point(
            problem, settings.known(parameters), held, settings.seed
        )
    return NonlinearFit(
        data.design,
        data.source,
        solution_at(problem, point, free),
        data.row_counts,
        data.weights_name,
        settings=settings,
        start_failed=failed,
    )


def _check_size(parameters: int, rows: int) -> None:
    if not parameters:
        raise FormularegError("Every parameter is in fixed=, so there is nothing to estimate.")
    if parameters > rows:
        raise DataError(
            f"The curve has {parameters:,} parameters, and the data only {plural(rows, 'row')}. "
            "Choose a simpler curve, or hold some of them with fixed=."
        )
    if parameters > MOST_PARAMETERS or parameters * rows > MOST_GRADIENT_VALUES:
        raise DataError(
            f"nls() takes at most {MOST_PARAMETERS:,} parameters, and {MOST_GRADIENT_VALUES:,} for "
            f"rows times parameters; here are {rows:,} and {parameters:,}. Fit the groups apart."
        )


def curve_of(design: Design) -> Curve:
    """Look up a fitted design's functions again."""
    assert isinstance(design.formula, CurveFormula)
    return Curve(design.formula, design.names_in(Dataset.of({}, pd.RangeIndex(0))))


@lru_cache(maxsize=256)
def _columns(labels: tuple[str, ...], factors: tuple[str, ...]) -> Columns:
    """Make each parameter a term, which may read any factor."""
    terms = tuple(Term(label, factors or ("",), np.array([j])) for j, label in enumerate(labels))
    return plain_columns(labels, terms, np.arange(1, len(labels) + 1))


class _CurveEstimates(Estimates):
    """Estimates in which parameters that the data cannot tell apart keep their values.

    No one of them is to blame, and so all count as aliased, and have no standard error.
    """

    @cached_property
    def kept(self) -> Mask:
        """Which parameters are identified."""
        return np.asarray(~self._solution.null[:, 1:-1].any(axis=0))

    @cached_property
    def values(self) -> Floats:
        """The parameters."""
        return self._solution.coefficients[1:-1]


@dataclass(frozen=True, eq=False, kw_only=True)
class NonlinearFit(Fit):
    """A curve, fitted by least squares. If the `start_failed`, a search found another."""

    settings: Settings
    start_failed: bool = False

    has_linear_predictor = False

    @property
    def title(self) -> str:
        """The estimator's name."""
        return "Nonlinear least squares"

    @property
    def log_likelihood(self) -> float:
        """The greatest normal log-likelihood."""
        return normal_log_likelihood(self)

    @property
    def ssr(self) -> float:
        """The residual sum of squares."""
        return self.solution.ssr

    def statistics(self) -> dict[str, float]:
        """Return the residual sum of squares and standard deviation. A curve has no R²."""
        return {"ssr": self.solution.ssr, "sigma": math.sqrt(self.dispersion)}

    def refit(self, data: FitData) -> "NonlinearFit":
        """Fit other rows, starting from these estimates."""
        design = replace(data.design, constants=self.design.constants)
        sample = replace(data.source.whole("nls()"), design=design)
        start = dict(zip(self.columns.names, self.estimates.values.tolist(), strict=True))
        settings = replace(self.settings, start=start)
        again = fit_curve(FitData.of(sample, data.row_counts), curve_of(design), settings)
        return replace(again, start_failed=False)

    @cached_property
    def _parameters(self) -> tuple[Parameter, ...]:
        return parameters_of(self.design)

    @cached_property
    def _free(self) -> Ints:
        return np.isnan(self.settings.held(self._parameters)).nonzero()[0]

    @cached_property
    def all_values(self) -> Floats:
        """Every parameter, whether estimated or fixed."""
        values = self.settings.held(self._parameters)
        values[self._free] = self.solution.coefficients[1:-1]
        return values

    @property
    def bounds(self) -> Floats:
        """The estimated parameters' lower bounds, and below them the upper."""
        return self.settings.limits(self._parameters)[:, self._free]

    @cached_property
    def columns(self) -> Columns:
        """A column of the gradient for each estimated parameter."""
        labels = tuple(self._parameters[j].label for j in self._free.tolist())
        return _columns(labels, tuple(self.design.factors))

    @cached_property
    def estimates(self) -> Estimates:
        """The parameters with their covariance."""
        plain = super().estimates
        return _CurveEstimates(*(getattr(plain, field.name) for field in fields(plain)))

    def _problem(self, sample: Sample) -> Problem:
        return Problem.of(curve_of(self.design), sample, self.settings.limits(self._parameters))

    def _linearised(self, sample: Sample, free: Ints, *, has_response: bool) -> Floats:
        """Return the gradient, one parameter to a row, and then the residuals or else the means."""
        problem = self._problem(sample).unweighted()
        if not has_response:
            problem = replace(problem, response=np.zeros(len(sample)))
        with np.errstate(all="ignore"):
            result = np.hstack(
                [block.linearised(self.all_values, free) for block in problem.blocks()]
            )
        result[-1] *= 1 if has_response else -1
        return result

    def _as_columns(self, sample: Sample, values: Floats) -> Sample:
        return with_plain_columns(sample, self.columns, sample.spread_out(values))

    def working_rows(self, sample: Sample) -> Sample:
        """Give rows the gradient J for columns, and Jθ + r for a response."""
        values = self._linearised(sample, self._free, has_response=True)
        values[-1] += self.estimates.values @ values[:-1]
        return self._as_columns(sample, values)

    def residuals_of(self, sample: Sample) -> Floats:
        """Return the response less the curve."""
        return np.asarray(self._linearised(sample, NOWHERE, has_response=True)[0])

    @cached_property
    def residuals(self) -> Floats:
        """The response less the curve, in all the fitted rows."""
        return self.residuals_of(self.rows("resid"))

    def gradient(self, sample: Sample) -> tuple[Floats, Floats]:
        """Return the curve in some rows, and its gradient, with a row for each."""
        values = self._linearised(sample, self._free, has_response=False)
        return values[-1], values[:-1].T

    def means(self, sample: Sample) -> tuple[Floats, Mask]:
        """Return the curve in new rows, and whether each can be estimated."""
        if not len(sample):
            return np.empty(0), np.empty(0, dtype=bool)
        if self.estimates.is_full_rank:
            means = self._linearised(sample, NOWHERE, has_response=False)[0]
            return means, np.isfinite(means)
        means, gradient = self.gradient(sample)
        return means, self.estimates.combine(gradient).estimable & np.isfinite(means)

    def fill_means(self, sample: Sample, out: Floats, *, fitted_rows: bool) -> None:
        """Write the curve in each row and, below it, its variance by the delta method."""
        if len(sample):
            out[0], gradient = self.gradient(sample)
            out[1] = self.estimates.variances(self.estimates.combine(gradient).whitened)

    def average(self, sample: Sample, groups: Ints, weights: Floats, link: Link) -> Floats:
        """Return each group's weighted mean of the curve, `linearised`."""
        means, gradient = (group_means(part, groups, weights) for part in self.gradient(sample))
        return self.linearised(means, gradient)

    def profile(self, position: int) -> Callable[[float], float]:
        """Return the rise in the sum of squares, by the value at which one parameter is held."""
        problem, held = self._problem(self.rows("A profile")), self._free[position]
        others, visited = np.delete(self._free, position), [self.all_values]

        def rise(value: float) -> float:
            value = np.clip(value, *problem.bounds[:, held])
            start = min(visited, key=lambda values: abs(values[held] - value)).copy()
            start[held] = value
            with np.errstate(all="ignore"):
                point = minimise(problem, start, others)
            if math.isinf(point.ssr):
                return math.nan
            if point.has_converged:
                visited.append(point.values)
            return point.ssr - self.solution.ssr

        return rise

    def least_ssr(self, means: Floats, sample: Sample) -> float:
        """Return the least sum of squares that this curve leaves of other `means` in its rows."""
        problem = replace(self._problem(sample), response=means)
        with np.errstate(all="ignore"):
            point = minimise(problem, self.all_values, self._free)
            if point.ssr <= 1e4 * point.rounding:
                return point.ssr
            held = self.settings.held(self._parameters)
            start = starting_values(problem, held, self._free, self.settings.seed)[0]
            return min(point.ssr, minimise(problem, start, self._free).ssr)

    def cautions(self) -> Iterator[str]:
        """Yield what the user should be warned of."""
        if self.rank < len(self._free):
            lost = self.estimates.aliased
            names = listing(lost, most=8, quote=False)
            yield (
                f"The data cannot tell {names} apart: other values fit as well, so their standard "
                "errors are NaN. Remove one from the formula, or hold it with fixed=."
                if lost[1:]
                else f"The data do not determine {names}: other values fit as well, so its "
                "standard error is NaN. Remove it from the formula, or hold it with fixed=."
            )
        if not self.settings.bounds:
            return
        for side, bounds in zip(("lower", "upper"), self.bounds, strict=True):
            for j in np.flatnonzero(self.estimates.values == bounds):
                yield (
                    f"{self.columns.names[j]} is at its {side} bound, {bounds[j]:g}, where "
                    'standard errors and tests do not hold. Use conf_int(method="profile").'
                )
