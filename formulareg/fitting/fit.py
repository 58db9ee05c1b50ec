"""The frozen record of a fit, from which all inference is drawn.

Most of it is said in *whitened* coordinates: those of an orthonormal basis for the design's
columns. There the estimates have covariance ``scale`` times the identity, or else the robust
covariance's ``meat``, and nothing is ill-conditioned.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.dataset import GIVEN_WEIGHTS
from formulareg.design.columns import Columns
from formulareg.design.new_rows import depends_on_other_rows, encode_rows
from formulareg.design.rows import RowCounts
from formulareg.design.sample import Design, Sample
from formulareg.errors import FormularegError
from formulareg.fitting.passes import sample_residuals
from formulareg.fitting.source import Source
from formulareg.linalg.arrays import Floats, Ints, Mask
from formulareg.linalg.demean import cancelling_effects, connected_sets
from formulareg.linalg.solver import Solution, lower_order_rows

VANISHING = 1e-14  # a robust variance this far below the classical one is 0 but for rounding
ESTIMABLE = 1e-8  # the cosine with a null direction that counts as zero


@dataclass(frozen=True, eq=False)
class Covariance:
    """A covariance of the whitened estimates.

    Attributes
    ----------
    kind, description
        The ``cov_type``, and the same in words.
    meat
        The matrix; None for the classical covariance.
    clusters
        The number of clusters in each dimension.
    undefined
        Whitened directions, one to a row, in which the covariance cannot be estimated.
    notes
        What a reader should know about it.
    maxlags
        The lag that the user chose, if any.
    """

    kind: str = "nonrobust"
    description: str = "classical"
    meat: Floats | None = None
    clusters: tuple[int, ...] = ()
    undefined: Floats | None = None
    notes: tuple[str, ...] = ()
    maxlags: int | None = None


@dataclass(frozen=True, eq=False)
class Absorption:
    """What was swept out of a fit whose own design and rows are those left after the sweep.

    Attributes
    ----------
    sample
        The rows and the design before the sweep.
    names, levels
        Each absorbed factor's name, and the levels that the rows used have.
    effects
        For each factor, a row with the effect of each level; then a row for each of the solution's
        null combinations, with what the sweep took from it.
    df
        The degrees of freedom that the effects take.
    singletons
        The rows left out for being alone in a level.
    centered_tss
        The response's sum of squares about its mean, before the sweep.
    """

    sample: Sample
    names: tuple[str, ...]
    levels: tuple[pd.Index, ...]
    effects: tuple[Floats, ...]
    df: int
    singletons: int
    centered_tss: float

    @cached_property
    def connected(self) -> dict[tuple[int, int], tuple[Ints, Ints]]:
        """For each pair of factors, the connected set of each level of the one and of the other."""
        codes = [self.sample.cells(factor)[0] for factor in self.sample.absorbed]
        pairs = itertools.combinations(range(len(codes)), 2)
        return {(i, j): connected_sets(codes[i], codes[j]) for i, j in pairs}

    @cached_property
    def cancelling(self) -> list[Floats]:
        """Random effects for each factor that add up to 0 in every row that can be estimated."""
        codes = [self.sample.cells(factor)[0].astype(np.intp) for factor in self.sample.absorbed]
        return cancelling_effects(codes)


class Combinations(NamedTuple):
    """Linear combinations of the coefficients, in which an aliased one counts as 0.

    A combination is `estimable` if its value would be the same whichever columns were aliased.
    """

    estimate: Floats
    whitened: Floats
    estimable: Mask


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted linear model. Arrays by coefficient are in patsy's order."""

    design: Design
    source: Source
    solution: Solution
    row_counts: RowCounts
    weights_name: str | None = None
    covariance: Covariance = Covariance()
    absorption: Absorption | None = None

    @property
    def columns(self) -> Columns:
        """The design's columns."""
        return self.design.columns

    @property
    def weights_column(self) -> str | None:
        """The column that holds the weights, if they are a column of the data."""
        return None if self.weights_name == GIVEN_WEIGHTS else self.weights_name

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.row_counts.used

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return len(self.solution.basis)

    @property
    def parameters(self) -> int:
        """The number of coefficients and absorbed effects that were estimated."""
        return self.rank + (self.absorption.df if self.absorption else 0)

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return max(self.nobs - self.parameters, 0)

    @property
    def df_tests(self) -> int:
        """The degrees of freedom of t tests, and of the denominator of F tests."""
        clusters = self.covariance.clusters
        return min(clusters) - 1 if clusters and self.df_resid else self.df_resid

    @property
    def scale(self) -> float:
        """The estimate of the errors' variance."""
        return self.solution.ssr / self.df_resid if self.df_resid > 0 else math.nan

    @property
    def is_perfect(self) -> bool:
        """Whether the residuals are no more than the rounding of the response."""
        return self.solution.ssr <= self.solution.rounding_squares

    @cached_property
    def kept(self) -> Mask:
        """Which coefficients are not aliased."""
        return self.solution.kept[self.columns.working]

    @cached_property
    def params(self) -> Floats:
        """The coefficients; NaN where aliased."""
        return np.where(self.kept, self.solution.coefficients[self.columns.working], np.nan)

    @cached_property
    def bse(self) -> Floats:
        """The standard errors; NaN where aliased."""
        if self.covariance.meat is None:
            variances = self.solution.variances[self.columns.working] * self.scale
        else:
            variances = self.variances(self.root)
        return np.sqrt(np.where(self.kept, variances, np.nan))

    @cached_property
    def root(self) -> Floats:
        """Each coefficient as a whitened combination, one to a row; zeros where aliased."""
        layout, root = self.columns.layout, self.solution.basis.T.copy()
        root[layout.lower_order] = lower_order_rows(layout, self.solution.shift, root)
        return root[self.columns.working]

    @property
    def effects(self) -> Floats:
        """The whitened estimates. Their squares are the sequential sums of squares.

        They follow the kept columns in the order fitted. The intercept's is of the shifted
        response, and so means nothing.
        """
        return self.solution.coordinates[:, -1]

    def coordinates(self, columns: Ints) -> Floats:
        """Return whitened vectors, one to a column, with the same span as these design columns.

        Each is centred where the others allow it; otherwise it is the column itself.
        """
        layout, solution = self.columns.layout, self.solution
        working = self.columns.working[columns]
        lower_order = layout.lower_order_of[working]
        shifts = solution.shift[layout.subterm_of[working]] * ~np.isin(lower_order, working)
        return np.asarray(
            solution.coordinates[:, working] + shifts * solution.coordinates[:, lower_order]
        )

    def shifted(self, matrix: Floats) -> Floats:
        """Turn combinations of the coefficients, one to a row, into shifted working columns."""
        layout = self.columns.layout
        rows = np.zeros((len(matrix), layout.size))
        rows[:, self.columns.working] = matrix
        rows -= self.solution.shift[layout.subterm_of] * rows[:, layout.lower_order_of]
        return rows

    def combine(self, matrix: Floats) -> Combinations:
        """Evaluate linear combinations of the coefficients, one to a row of `matrix`."""
        rows, solution = self.shifted(matrix), self.solution
        estimate = -(rows @ solution.residual.high)
        return Combinations(estimate, rows @ solution.basis.T, self.estimable(rows))

    @cached_property
    def lengths(self) -> Floats:
        """A positive scale for each working column: its length, unless it is nearly constant."""
        solution, layout = self.solution, self.columns.layout
        offsets = solution.shift[layout.subterm_of] * solution.lengths[layout.lower_order_of]
        lengths = np.hypot(solution.lengths, 1e-6 * offsets)
        return np.where(lengths > 0, lengths, 1.0)

    def estimable(self, rows: Floats) -> Mask:
        """Tell which rows of shifted working columns lie in the span of the fitted rows."""
        solution, lengths = self.solution, self.lengths
        if not len(solution.null):
            return np.ones(len(rows), dtype=bool)
        null_sizes = np.linalg.norm(solution.null * lengths, axis=1)
        overlap = np.abs(rows @ solution.null.T / null_sizes).max(axis=1)
        return np.asarray(overlap <= ESTIMABLE * np.linalg.norm((rows / lengths)[:, :-1], axis=1))

    def variances(self, whitened: Floats) -> Floats:
        """Return the variance of each whitened combination; NaN where it has none."""
        meat = self.covariance.meat
        classical = np.einsum("ij,ij->i", whitened, whitened) * self.scale
        if meat is None:
            return np.asarray(classical)
        result = np.einsum("ij,ij->i", whitened @ meat, whitened)
        return np.where(
            self._undefined(whitened) | (result < VANISHING * classical), np.nan, result
        )

    def covariances(self, whitened: Floats) -> Floats:
        """Return the covariance matrix of whitened combinations; NaN where it is undefined."""
        meat = self.covariance.meat
        if meat is None:
            return np.asarray(whitened @ whitened.T * self.scale)
        result, undefined = whitened @ meat @ whitened.T, np.isnan(self.variances(whitened))
        result[undefined] = result[:, undefined] = np.nan
        return np.asarray((result + result.T) / 2)

    def _undefined(self, whitened: Floats) -> Mask:
        directions = self.covariance.undefined
        if directions is None:
            return np.zeros(len(whitened), dtype=bool)
        overlap = np.abs(whitened @ directions.T).max(axis=1)
        return np.asarray(overlap > ESTIMABLE * np.linalg.norm(whitened, axis=1))

    def rows(self, purpose: str) -> Sample:
        """Return all the fitted rows, or refuse `purpose` by name if they are on Dask."""
        return self.source.whole(purpose)

    def refuse_if_absorbed(self, purpose: str) -> None:
        """Refuse what needs a coefficient, or a leverage, for the absorbed levels."""
        if self.absorption:
            raise FormularegError(
                f"{purpose} is not available with absorb=, which estimates no variance for the "
                "absorbed effects. Put the factor in the formula instead, as in C(firm)."
            )

    @cached_property
    def residuals(self) -> Floats:
        """The unweighted residuals of rows that are in memory."""
        sample = self.rows("resid")
        if not self.solution.ssr:
            return np.zeros(len(sample))
        return sample_residuals(self.solution, sample)

    def encode(self, data: object) -> Sample:
        """Encode new rows as the fitted ones were. Incomplete ones are not among those used."""
        design = self.absorption.sample.design if self.absorption else self.design
        # A function of the caller's may read variables that have changed since it was last tried.
        if any(map(callable, design.constants.values())):
            vars(self).pop("_not_by_row", None)
        if name := self._not_by_row:
            raise design.formula.error(
                design.formula.factors[name],
                f"{name} cannot be repeated on new data, nor for adjusted means: it depends on "
                "more than its own row, or on a variable that has changed. Use center(x), "
                "standardize(x) or fixed cut points, or make it a column before fitting.",
            )
        return encode_rows(design, data)

    @cached_property
    def _not_by_row(self) -> str | None:
        sample = self.absorption.sample if self.absorption else getattr(self.source, "sample", None)
        if sample is None:  # partitions are checked as they are fitted
            return None
        expression = depends_on_other_rows(sample, sample.design.factors)
        return expression.name if expression else None
