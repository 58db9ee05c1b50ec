"""Separation: when the likelihood has no maximum (Albert and Anderson 1984, Biometrika 71).

It has none exactly when some direction v of the parameters moves η only in rows whose response is
on the boundary (a count of 0; no successes or no failures), and moves each toward its response.
Along v those rows come to be fitted exactly, and the other rows determine the *limiting fit*
(Geyer 2009, Electronic Journal of Statistics 3). Separation is reported only once such a v has been
found and checked in every row. The size of an estimate plays no part.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import numpy as np

from formulareg.design.columns import Columns
from formulareg.design.sample import Sample
from formulareg.errors import DataError, listing, plural
from formulareg.fitting.estimates import Estimates
from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.families import Family
from formulareg.fitting.glm.likelihood import MOVED, Likelihood, Observations
from formulareg.fitting.glm.passes import Passes, Solved
from formulareg.fitting.glm.specification import Specification
from formulareg.fitting.source import FitData
from formulareg.linalg.arrays import Floats, Mask, times_weights
from formulareg.linalg.doubled import exactly
from formulareg.linalg.solver import lower_order_rows

_MOST_ROUNDS = 12
_MOST_CONSTRAINTS = 2000  # the separated rows from which the signs of infinite estimates are proved
_NEGLIGIBLE = 1e-8


def without_constant_levels(data: FitData, specification: Specification) -> tuple[FitData, int]:
    """Leave out the absorbed levels whose outcome never varies, and count their rows.

    Such a level's effect is infinite, and its rows say nothing of the coefficients. Leaving them
    out can make other levels constant, or leave them with one row, and those go too.
    """
    sample, row_counts, constant_rows = data.source.whole("absorb="), data.row_counts, 0
    while True:
        sides = specification.family.boundary(specification.response(sample))
        counts = sample.counts()
        constant, alone = np.zeros((2, len(sample)), dtype=bool)
        for codes, _ in map(sample.factorized, sample.absorbed):
            codes = codes.astype(np.intp)
            sizes = np.bincount(codes, counts)
            totals = np.bincount(codes, times_weights(sides, counts))
            for rows, levels in ((constant, np.abs(totals) == sizes), (alone, sizes == 1)):
                if levels.any():
                    rows |= levels[codes]
        if (kept := ~(constant | alone)).all():
            return FitData.of(sample, row_counts), constant_rows
        if not kept.any():
            raise DataError(
                "No rows are left to fit: the outcome never varies within the levels of an "
                "absorbed factor. Absorb a factor with larger levels."
            )
        counts = sample.counts_or_ones()
        constant_rows += int(counts[constant].sum())
        row_counts = replace(
            row_counts,
            used=int(counts[kept].sum()),
            singletons=row_counts.singletons + int(counts[alone & ~constant].sum()),
            counted=row_counts.counted and int(kept.sum()),
        )
        sample = sample.using(kept)


def separating_direction(passes: Passes, direction: Floats) -> Floats | None:
    """Refine a direction in which the iterations are heading into one that separates, if possible.

    The rows that it does not move toward their response must not move at all. So its least-squares
    fit to them is subtracted, and this is repeated until the same rows still move, or none does.
    """
    family = passes.likelihood.specification.family
    toward, _ = passes.fold(partial(_count_moves, family, direction))
    for _ in range(_MOST_ROUNDS):
        if not toward:
            break
        direction = direction - passes.solve(partial(_others, family, direction)).parameters
        before, (toward, wrong) = toward, passes.fold(partial(_count_moves, family, direction))
        if toward == before and not wrong:
            return direction
    return None


def _count_moves(family: Family, direction: Floats, block: Observations) -> Floats:
    """Count the rows that move toward their response, and the other rows that move."""
    moves = block.times(direction) * (block.weights > 0)
    toward = np.count_nonzero(moves * family.boundary(block.response) > MOVED)
    return np.array([toward, np.count_nonzero(np.abs(moves) > MOVED) - toward])


def _others(family: Family, direction: Floats, block: Observations) -> tuple[Floats, Floats]:
    moves = block.times(direction)
    others = (block.weights > 0) & (moves * family.boundary(block.response) <= MOVED)
    return moves, others.astype(float)


@dataclass(frozen=True, eq=False)
class Separation:
    """What separation does to a fit. Arrays are by working column.

    Attributes
    ----------
    rows
        The number of separated rows.
    kept, null
        The columns that are not aliased among all the rows, and the null space of those rows.
    limits
        0 for a coefficient that has an estimate. Otherwise ∞ or −∞ if every separating direction
        takes it there, and NaN if not.
    """

    rows: int
    kept: Mask
    null: Floats
    limits: Floats


def describe_separation(passes: Passes, whole: Solved, limiting: Solved) -> Separation:
    """Find which coefficients have no estimate, from solutions for all rows and for the others."""
    layout, kept = passes.layout, whole.solution.kept
    # The limiting fit has a null vector for each column that it aliases, other than the constant.
    null = limiting.null[kept[1:-1][~limiting.solution.kept[1:-1]]]
    if kept[0] and not limiting.solution.kept[0]:
        null = np.vstack([np.eye(1, layout.size), null])
    lengths = whole.solution.lengths
    null = null / np.abs(null[:, : layout.size] * lengths).max(axis=1, keepdims=True)
    coefficients = null[:, : layout.size].T.copy()
    coefficients[layout.lower_order] = lower_order_rows(
        layout, passes.likelihood.shift, coefficients
    )
    rows, constraints = passes.fold(partial(_constraints, null), _joined)
    limits = np.zeros(layout.size)
    for j in np.flatnonzero(
        kept & (np.abs(coefficients).max(1, initial=0) * lengths > _NEGLIGIBLE)
    ):
        limits[j] = _limit(constraints, coefficients[j])
    return Separation(rows, kept, whole.null, limits)


def _constraints(null: Floats, block: Observations) -> tuple[int, Floats]:
    """Count the separated rows. Return vectors a for which av ≥ 0 if v separates, given `null`."""
    assert block.limits is not None
    separated = block.limits != 0
    rows = (block.times(null) * block.limits)[:, separated].T
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
    return int(np.sum(block.counts * separated)), _thinned(rows)


def _joined(first: tuple[int, Floats], second: tuple[int, Floats]) -> tuple[int, Floats]:
    return first[0] + second[0], _thinned(np.concatenate([first[1], second[1]]))


def _thinned(rows: Floats) -> Floats:
    """Drop repeats and, if there are many rows, keep those least like the rest."""
    keys = rows @ np.random.default_rng(0).standard_normal(rows.shape[1])
    rows = rows[np.unique(keys.round(10), return_index=True)[1]]
    return rows[np.argsort(rows @ rows.sum(axis=0))[:_MOST_CONSTRAINTS]]


def _limit(constraints: Floats, coefficient: Floats) -> float:
    """Prove the sign of cv, by Farkas's lemma: it is never negative if c = Σ λa with all λ ≥ 0."""
    from scipy.optimize import nnls

    for sign in (1, -1):
        target = sign * coefficient / np.linalg.norm(coefficient)
        if nnls(constraints.T, target, maxiter=30 * len(constraints))[1] <= _NEGLIGIBLE:
            return sign * np.inf
    return np.nan


def limits_of_new_rows(
    fit: Fit, likelihood: Likelihood, separation: Separation, sample: Sample
) -> Floats:
    """Return 1 or −1 in the rows whose η the separating directions take to ±∞, and else 0."""
    if fit.absorption:
        times = partial(_times_with_effects, fit, likelihood.shift, sample)
        return likelihood.limits(lambda directions: np.array(list(map(times, directions))))
    limits = np.empty(len(sample))
    for rows, block in sample.blocks(likelihood.shift):
        estimable = (np.abs(block.times(separation.null)) <= MOVED).all(axis=0)
        limits[rows] = likelihood.limits(block.times) * estimable
    return limits


def _times_with_effects(fit: Fit, shift: Floats, sample: Sample, parameters: Floats) -> Floats:
    """Return xθ for new rows, as the prediction of a fit that had these parameters."""
    assert fit.absorption
    layout = fit.design.columns.layout
    starts = np.cumsum([layout.size, *map(len, fit.absorption.levels)])[:-1]
    coefficients, *effects = np.split(parameters.copy(), starts)
    coefficients[layout.lower_order] = lower_order_rows(layout, shift, coefficients[:, None])[:, 0]
    solution = replace(fit.solution, residual=exactly(-coefficients), null=fit.solution.null[:0])
    absorption = replace(fit.absorption, effects=tuple(effect[None] for effect in effects))
    return np.nan_to_num(absorption.predictions(solution, fit.rows("predict()"), sample)[0])


@dataclass(frozen=True, eq=False, kw_only=True)
class LimitingEstimates(Estimates):
    """The estimates of a limiting fit, in which some coefficients are infinite or undetermined."""

    separation: Separation

    @classmethod
    def of(cls, estimates: Estimates, separation: Separation) -> "LimitingEstimates":
        """Mark what separation does to the estimates from the other rows."""
        values = {field.name: getattr(estimates, field.name) for field in fields(estimates)}
        return cls(**values, separation=separation)

    @cached_property
    def kept(self) -> Mask:
        """Which coefficients have a finite estimate."""
        finite: Mask = self._solution.kept & (self.separation.limits == 0)
        return finite[self.columns.working]

    @property
    def aliased(self) -> list[str]:
        """The names of the columns that are combinations of others in all the rows."""
        return _named(self.columns, ~self.separation.kept)

    @property
    def nonexistent(self) -> list[str]:
        """The names of the coefficients that separation leaves with no estimate."""
        return _named(self.columns, self.separation.limits != 0)

    @cached_property
    def values(self) -> Floats:
        """The coefficients; NaN where aliased or undetermined."""
        limits = np.where(self.separation.kept, self.separation.limits, np.nan)
        return np.where(limits == 0, self._solution.coefficients, limits)[self.columns.working]

    def estimable(self, rows: Floats) -> Mask:
        """Tell which rows are estimable. If separation is complete, not even the constant is."""
        estimable = super().estimable(rows)
        return estimable if self._solution.lengths[0] else estimable & (rows[:, 0] == 0)


def _named(columns: Columns, chosen: Mask) -> list[str]:
    return [name for name, j in zip(columns.names, columns.working, strict=True) if chosen[j]]


def separation_note(
    estimates: LimitingEstimates, specification: Specification, *, absorbs: bool
) -> str:
    """Name the estimates that do not exist, and offer the remedy."""
    rows = estimates.separation.rows
    names = listing(estimates.nonexistent, most=8, quote=False) or "some absorbed effects"
    exact = "the outcome" if specification.is_binomial else "a count of 0"
    note = (
        f"Separation: the model predicts {exact} perfectly in {plural(rows, 'row')}, so no "
        f"finite estimate exists for {names}."
    )
    if estimates.kept.any():
        note += " The other estimates are those of the limiting fit, to the other rows."
    if absorbs:
        return f'{note} For finite estimates, use method="firth", with no absorb=.'
    function = "logit" if specification.is_binomial else "poisson"
    where = "" if specification.allows_firth else f" in {function}()"
    return f'{note} For finite estimates, use method="firth"{where}.'
