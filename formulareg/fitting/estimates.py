"""A model's coefficients with their covariance: all that tests and contrasts need.

Most of it is said in *whitened* coordinates. With √W X = QR, the whitened estimates are R b, and a
combination cᵀb is the whitened vector R⁻ᵀc applied to them. Their covariance is the dispersion
times the identity, or else the meat of a sandwich, and so nothing is ill-conditioned.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from formulareg.design.columns import Columns
from formulareg.fitting.satterthwaite import ScoreMoments
from formulareg.linalg.arrays import Floats, Ints, Mask
from formulareg.linalg.solver import Solution, lower_order_rows

VANISHING = 1e-14  # a robust variance this far below the classical one is 0 but for rounding
ESTIMABLE = 1e-8  # the cosine with a null direction that counts as zero
_UNDEFINED = 1e-6  # the same for a direction that has no variance, which is known less exactly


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
    fixed_b_df
        The degrees of freedom that go with the default lag.
    moments
        What the degrees of freedom of CR2 and CR3 come from.
    effective_clusters
        Their number, where CR1 was chosen for the user. It limits how much can be tested at once.
    """

    kind: str = "nonrobust"
    description: str = "classical"
    meat: Floats | None = None
    clusters: tuple[int, ...] = ()
    undefined: Floats | None = None
    notes: tuple[str, ...] = ()
    maxlags: int | None = None
    fixed_b_df: float | None = None
    moments: ScoreMoments | None = None
    effective_clusters: float | None = None

    @property
    def short_name(self) -> str:
        """The kind in one word: for one way of clustering, the kind that was used."""
        if self.kind == "cluster" and len(self.clusters) == 1:
            return self.description.split()[-1]
        return self.description if self.kind == "nonrobust" else self.kind


CLASSICAL = Covariance()


class Combinations(NamedTuple):
    """Linear combinations of the coefficients, in which an aliased one counts as 0.

    A combination is `estimable` if its value would be the same whichever columns were aliased.
    """

    estimate: Floats
    whitened: Floats
    estimable: Mask


class Restrictions(NamedTuple):
    """Combinations that a hypothesis sets to 0, each scaled to be free of the columns' units.

    `cosines` holds the cosine of each with each direction of the design's null space.
    """

    estimate: Floats
    whitened: Floats
    cosines: Floats


@dataclass(frozen=True, eq=False)
class Estimates:
    """The coefficients of any model. Arrays by coefficient are in the order that users see.

    Attributes
    ----------
    columns
        The coefficients' names and terms.
    dispersion
        The variance of an error of weight 1; NaN if there are too few rows to estimate it.
    df
        The degrees of freedom of t tests and of F's denominator; infinite for normal tests.
    """

    columns: Columns
    _solution: Solution
    dispersion: float
    df: float
    covariance: Covariance

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return len(self._solution.basis)

    @property
    def is_full_rank(self) -> bool:
        """Whether no coefficient is aliased."""
        return not len(self._solution.null)

    @cached_property
    def kept(self) -> Mask:
        """Which coefficients are not aliased."""
        return self._solution.kept[self.columns.working]

    @property
    def aliased(self) -> list[str]:
        """The names of the columns that have no coefficient."""
        return [name for name, kept in zip(self.columns.names, self.kept, strict=True) if not kept]

    @cached_property
    def values(self) -> Floats:
        """The coefficients; NaN where aliased."""
        return self._unless_aliased(self._solution.coefficients[self.columns.working])

    @cached_property
    def se(self) -> Floats:
        """The standard errors; NaN where aliased."""
        if self.covariance.meat is None:
            variances = self._solution.variances[self.columns.working] * self.dispersion
        else:
            variances = self.variances(self.root)
        return np.sqrt(self._unless_aliased(variances))

    @property
    def without_error(self) -> list[str]:
        """The names of the coefficients that have an estimate, but no standard error."""
        return [self.columns.names[j] for j in np.flatnonzero(np.isnan(self.se) & self.kept)]

    def _unless_aliased(self, values: Floats) -> Floats:
        return values if self.rank == len(values) else np.where(self.kept, values, np.nan)

    @cached_property
    def root(self) -> Floats:
        """R⁻¹: each coefficient as a whitened combination, one to a row; zeros where aliased."""
        layout, root = self.columns.layout, self._solution.basis.T.copy()
        root[layout.lower_order] = lower_order_rows(layout, self._solution.shift, root)
        return root[self.columns.working]

    def whitened(self, *, centred: bool = True) -> Floats:
        """Return R b, whose squares are the sequential sums of squares, in the order fitted.

        If `centred`, it is of the response less its shift. That keeps more digits, and changes
        only the part along the constant.
        """
        coordinates = self._solution.coordinates
        if centred:
            return coordinates[:, -1]
        return np.asarray(coordinates[:, -1] + self._solution.shift[-1] * coordinates[:, 0])

    def span(self, columns: Ints) -> Floats:
        """Return whitened vectors, one to a column, with the same span as these design columns.

        Each is centred where the others allow it; otherwise it is the column itself.
        """
        layout, solution = self.columns.layout, self._solution
        working = self.columns.working[columns]
        lower = layout.lower_order_of[working]
        shifts = solution.shift[layout.subterm_of[working]] * ~np.isin(lower, working)
        return np.asarray(
            solution.coordinates[:, working] + shifts * solution.coordinates[:, lower]
        )

    def is_rounding(self, sum_sq: float) -> bool:
        """Tell whether a sum of squares and that of the residuals are both only rounding."""
        return max(sum_sq, self._solution.ssr) <= self._solution.rounding_squares

    def combine(self, matrix: Floats) -> Combinations:
        """Evaluate linear combinations of the coefficients, one to a row of `matrix`."""
        rows, solution = self._shifted(matrix), self._solution
        estimate = -(rows @ solution.residual.high)
        return Combinations(estimate, rows @ solution.basis.T, self.estimable(rows))

    def restrictions(self, matrix: Floats) -> Restrictions:
        """Return the restrictions that combinations, one to a row of `matrix`, are 0."""
        rows = self._shifted(matrix)
        rows /= np.linalg.norm(rows / self._lengths, axis=1, keepdims=True)
        return Restrictions(*(rows @ part for part in self._by_working_column()))

    def exclusions(self, first: Ints, then: Ints) -> Restrictions:
        """Return the restrictions that the `first` coefficients are 0, and `then` some others."""
        layout, columns = self.columns.layout, np.concatenate([first, then])
        working, dropped = self.columns.working[columns], np.zeros(layout.size, dtype=bool)
        for some in (working[: len(first)], working):
            dropped[some] = True
            # Centring x changes the intercept, so to drop that and keep x it must be undone.
            if (dropped[layout.lower_order_of] > dropped).any():
                return self.restrictions(picking(columns, len(self.columns.names)))
        parts = [part[working] for part in self._by_working_column()]
        if self.is_full_rank:
            return Restrictions(*parts)
        return Restrictions(*((part.T * self._lengths[working]).T for part in parts))

    def _by_working_column(self) -> Restrictions:
        solution = self._solution
        return Restrictions(-solution.residual.high, solution.basis.T, self._unit_null.T)

    def _shifted(self, matrix: Floats) -> Floats:
        """Turn combinations of the coefficients, one to a row, into shifted working columns."""
        layout = self.columns.layout
        rows = np.zeros((len(matrix), layout.size))
        rows[:, self.columns.working] = matrix
        rows -= self._solution.shift[layout.subterm_of] * rows[:, layout.lower_order_of]
        return rows

    @cached_property
    def _lengths(self) -> Floats:
        """A positive scale for each working column: its length, unless it is nearly constant."""
        solution, layout = self._solution, self.columns.layout
        offsets = solution.shift[layout.subterm_of] * solution.lengths[layout.lower_order_of]
        lengths = np.hypot(solution.lengths, 1e-6 * offsets)
        return np.where(lengths > 0, lengths, 1.0)

    @cached_property
    def _unit_null(self) -> Floats:
        """The directions of the null space, one to a row, of length 1 in those scales.

        If they are inexact, as for float32 columns, they are shortened to allow greater cosines.
        """
        null, allowance = self._solution.null, max(30 * self._solution.null_error / ESTIMABLE, 1)
        lengths = np.linalg.norm(null * self._lengths, axis=1, keepdims=True)
        return np.asarray(null / (lengths * allowance))

    def estimable(self, rows: Floats) -> Mask:
        """Tell which rows of shifted working columns lie in the span of the fitted rows."""
        if self.is_full_rank:
            return np.ones(len(rows), dtype=bool)
        overlap = np.abs(rows @ self._unit_null.T).max(axis=1)
        sizes = np.linalg.norm((rows / self._lengths)[:, :-1], axis=1)
        return np.asarray(overlap <= ESTIMABLE * sizes)

    def variances(self, whitened: Floats) -> Floats:
        """Return the variance of each whitened combination; NaN where it has none."""
        meat = self.covariance.meat
        classical = np.einsum("ij,ij->i", whitened, whitened) * self.dispersion
        if meat is None:
            return np.asarray(classical)
        result = np.einsum("ij,ij->i", whitened @ meat, whitened)
        return np.where(
            overlaps(whitened, self.covariance.undefined) | (result < VANISHING * classical),
            np.nan,
            result,
        )

    def covariances(self, whitened: Floats) -> Floats:
        """Return the covariance matrix of whitened combinations; NaN where it is undefined."""
        meat = self.covariance.meat
        if meat is None:
            return np.asarray(whitened @ whitened.T * self.dispersion)
        result, undefined = whitened @ meat @ whitened.T, np.isnan(self.variances(whitened))
        result[undefined] = result[:, undefined] = np.nan
        return np.asarray((result + result.T) / 2)

    def df_of(self, whitened: Floats) -> Floats | float:
        """Return the degrees of freedom of each whitened combination's t test, or of them all."""
        if self.covariance.moments is None:
            return self.df
        # Rounding aside, only a combination that has no variance has no df of its own.
        return np.fmin(self.covariance.moments.df(whitened), self.df)

    @cached_property
    def coefficient_df(self) -> Floats | float:
        """`df_of` the coefficients."""
        return self.df if self.covariance.moments is None else self.df_of(self.root)


def overlaps(whitened: Floats, directions: Floats | None) -> Mask:
    """Tell which whitened combinations are not orthogonal to all of some unit directions."""
    if directions is None:
        return np.zeros(len(whitened), dtype=bool)
    overlap = np.abs(whitened @ directions.T).max(axis=1, initial=0)
    return np.asarray(overlap > _UNDEFINED * np.linalg.norm(whitened, axis=1))


def picking(positions: Ints, count: int) -> Floats:
    """Return a row for each of some among `count` coefficients, with weight 1 on that alone."""
    return np.equal.outer(positions, np.arange(count)).astype(float)
