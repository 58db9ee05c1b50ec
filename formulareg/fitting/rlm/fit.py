"""A robust fit. Its working regression is least squares with the robustness weights."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from formulareg.design.sample import Sample
from formulareg.errors import DataError, listing
from formulareg.fitting.covariance.undefined import exact_rows
from formulareg.fitting.estimates import Covariance, Estimates
from formulareg.fitting.fit import Fit
from formulareg.fitting.rlm.problem import reweighted, solve_reweighted
from formulareg.fitting.rlm.solve import find_weights
from formulareg.fitting.source import FitData, sample_residuals
from formulareg.fitting.working import WorkingRegression
from formulareg.linalg.arrays import Floats, Ints, Mask, times_root_weights
from formulareg.linalg.solver import Solution

METHODS = {"mm": "MM", "huber": "Huber"}
# A row counts as set aside below this weight: 4.4 and 2.7 scales from the fit.
LOW_WEIGHT = {"mm": 0.01, "huber": 0.5}


def fit_robust(data: FitData, method: str, seed: int) -> "RobustFit":
    """Fit rows by MM or Huber's estimation, with no warnings."""
    sample = data.source.whole("rlm()")
    expanded = sample.expanded("rlm()")
    found = find_weights(expanded, method, seed)
    robustness = expanded.spread_out(found.weights)
    weights = sample.used(robustness)
    solution = solve_reweighted(sample, weights)
    # A row that alone determines a coefficient is fitted exactly, and so has full weight.
    # Huber's covariance pools all the residuals, and has no need to know of such rows.
    matters = method == "mm" or not found.scale
    alone = _alone(solution, reweighted(sample, weights), (weights > 1 - 1e-12) & matters)
    if len(solution.basis) < found.rank or (not found.scale and _is_arbitrary(sample, alone)):
        raise DataError(
            "Most of the rows can be fitted exactly, but they do not determine every coefficient, "
            "and leave no scale by which to judge the other rows. That happens when many responses "
            "are tied, or there are few rows for each coefficient. Use fewer terms, ols() or glm()."
        )
    covariance = Covariance(
        description="MM sandwich" if method == "mm" else "Huber's", meat=found.meat
    )
    if found.scale and len(alone):
        covariance = replace(covariance, undefined=alone)
    return RobustFit(
        data.design,
        data.source,
        solution,
        data.row_counts,
        data.weights_name,
        covariance,
        method=method,
        seed=seed,
        scale=found.scale,
        robustness=robustness,
    )


def _alone(solution: Solution, sample: Sample, candidates: Mask) -> Floats:
    """Return the whitened direction of each row of leverage 1, among some candidates."""
    return np.array(exact_rows(solution, sample, np.flatnonzero(candidates)).directions)


def _is_arbitrary(sample: Sample, alone: Floats) -> bool:
    """Tell whether some row has leverage 1 only because others were set aside."""
    every = np.ones(len(sample), dtype=bool)
    return len(alone) > 0 and len(alone) > len(_alone(solve_reweighted(sample), sample, every))


class _ReweightedRegression(WorkingRegression):
    """A regression whose rows of weight 0 have residuals, even if it fits the others exactly."""

    def residuals_of(self, sample: Sample) -> Floats:
        """Return the unweighted residuals of some of the fitted rows."""
        return sample_residuals(self.solution, sample)


@dataclass(frozen=True, eq=False, kw_only=True)
class RobustFit(Fit):
    """A linear model, fitted so as to resist outliers.

    Attributes
    ----------
    scale
        The robust estimate of the errors' standard deviation; 0 if most rows are fitted exactly.
    robustness
        The robustness weights, which span all the rows that were given.
    """

    method: str
    seed: int
    scale: float
    robustness: Floats

    resists_outliers = True

    @property
    def title(self) -> str:
        """The estimator's name."""
        return f"{METHODS[self.method]} robust regression"

    @property
    def log_likelihood(self) -> float:
        """NaN, since no distribution is assumed for the errors."""
        return math.nan

    def statistics(self) -> dict[str, float]:
        """Return the scale."""
        return {"sigma": self.scale}

    def refit(self, data: FitData) -> "RobustFit":
        """Fit other rows by the same method."""
        return fit_robust(data, self.method, self.seed)

    @property
    def dispersion(self) -> float:
        """The square of the scale."""
        return self.scale**2

    @property
    def is_perfect(self) -> bool:
        """Whether the rows that were not set aside are fitted exactly."""
        return not self.scale

    @property
    def weights(self) -> Floats:
        """The robustness weight of each row used."""
        return self.rows("robustness_weights").used(self.robustness)

    @property
    def set_aside(self) -> Ints:
        """The positions, among the rows used, of those with little or no weight."""
        return np.flatnonzero(self.weights < LOW_WEIGHT[self.method])

    @property
    def pearson_residuals(self) -> Floats:
        """The residuals at precision 1. The robustness weights would hide the outliers."""
        return times_root_weights(self.residuals, self.rows("resid").precisions())

    def working_rows(self, sample: Sample) -> Sample:
        """Multiply fitted rows' precisions by their robustness weights."""
        return reweighted(sample, sample.used(self.robustness))

    @cached_property
    def working(self) -> WorkingRegression:
        """Least squares with the robustness weights."""
        return _ReweightedRegression(super().working.source, self.columns, self.solution)

    @cached_property
    def estimates(self) -> Estimates:
        """The coefficients with their covariance. A scale of 0 among outliers gives them none."""
        has_none = self.is_perfect and len(self.set_aside)
        return replace(super().estimates, dispersion=math.nan if has_none else self.dispersion)

    def with_weights(self, weights: Floats) -> Self:
        """Solve the working regression with another fit's robustness weights, to compare spans."""
        sample = self.rows("anova()")
        solution = solve_reweighted(sample, weights)
        return replace(self, solution=solution, robustness=sample.spread_out(weights))

    def cautions(self) -> Iterator[str]:
        """Yield what the user should be warned of."""
        yield from super().cautions()
        if self.is_perfect and len(self.set_aside):
            on_fit = self.weights @ self.rows("rlm()").counts_or_ones()
            yield (
                f"{on_fit:,.0f} of the {self.nobs:,} rows lie exactly on the fit, so the scale is "
                "0, every other row is set aside, and there are no standard errors. If the "
                "response takes only a few values, use ols() or glm()."
            )
        elif self.covariance.undefined is not None:
            names = listing(self.estimates.without_error, quote=False)
            yield (
                f"The standard error is NaN for {names}: each rests on a single row, as when a "
                "level has only one, or two that disagree, of which either might be the outlier. "
                'Merge such levels, or use method="huber".'
            )
