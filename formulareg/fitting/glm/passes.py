"""Passes over the rows of a generalised linear model: to solve least squares, and to sum."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from formulareg.design.sample import Sample
from formulareg.fitting.absorb import Absorption, solve_absorbed
from formulareg.fitting.glm.likelihood import Likelihood, Observations, Regression, absorbed_levels
from formulareg.fitting.source import FitData, InMemory, Transformed, solve_rows, with_rounding
from formulareg.linalg import doubled
from formulareg.linalg.arrays import Codes, Floats, Ints
from formulareg.linalg.blocks import Layout
from formulareg.linalg.cross_products import CrossProducts, cross_products
from formulareg.linalg.doubled import Doubled
from formulareg.linalg.solver import Solution

Summary = TypeVar("Summary")


class Solved(NamedTuple):
    """A least-squares fit, and as vectors of parameters: its coefficients, R⁻ᵀ and null space."""

    solution: Solution
    absorption: Absorption | None
    parameters: Floats
    basis: Floats
    null: Floats

    @classmethod
    def of(
        cls, solution: Solution, absorption: Absorption | None, layout: Layout, shift: Floats
    ) -> "Solved":
        """Express a solution in the working columns that have this `shift`."""
        vectors = np.concatenate([-solution.residual.high[None], solution.null, solution.basis])
        vectors[0, -1], null_end = 0, 1 + len(solution.null)
        change = shift if absorption else shift - solution.shift
        if np.count_nonzero(
            change
        ):  # since x − old = (x − new) + (new − old) × its lower-order column
            moved = vectors * change[layout.subterm_of]
            np.add.at(vectors.T, layout.lower_order_of, moved.T)
        if absorption:
            effects = np.zeros((len(vectors), sum(map(len, absorption.levels))))
            effects[:null_end] = np.hstack(absorption.effects)
            effects[1:null_end] *= -1
            # The first factor takes the constant, which would otherwise cancel in every row.
            effects[:null_end, : len(absorption.levels[0])] += vectors[:null_end, :1]
            vectors[:, 0] = 0
            vectors = np.hstack([vectors, effects])
        return cls(solution, absorption, vectors[0], vectors[null_end:], vectors[1:null_end])

    def without_rows(self) -> "Solved":
        """Let go of any demeaned columns, which only the last solution needs."""
        if self.absorption is None:
            return self
        return self._replace(absorption=replace(self.absorption, demeaned=np.empty((0, 0))))


@dataclass(frozen=True, eq=False)
class Passes:
    """Rows with their likelihood. A function that is given here must not hold this object."""

    data: FitData
    likelihood: Likelihood

    @cached_property
    def layout(self) -> Layout:
        """The layout of the working columns, in every block of these passes."""
        return self.data.design.columns.layout.for_rows(self.data.row_counts.used)

    @cached_property
    def levels(self) -> list[Ints]:
        """The `absorbed_levels` of the rows."""
        return absorbed_levels(self.data.source.whole("absorb=")) if self.data.absorbs else []

    @cached_property
    def codes(self) -> list[Codes]:
        """For each absorbed factor, the rows' levels, numbered from 0."""
        sample = self.data.source.whole("absorb=")
        return [sample.codes(factor) for factor in sample.absorbed]

    @cached_property
    def _only_block(self) -> list[Observations]:
        source = self.data.source
        if isinstance(source, InMemory) and len(source.sample) <= self.layout.block_rows:
            return list(self.likelihood.observations(source.sample, self.levels, self.layout))
        return []

    def with_separating(self, *directions: Floats) -> "Passes":
        """Return passes that leave out the rows which these directions move, and no others."""
        return Passes(self.data, replace(self.likelihood, separating=directions))

    def reduce(
        self,
        summarise: Callable[[Iterable[Observations]], Summary],
        merge: Callable[[list[Summary]], Summary],
    ) -> Summary:
        """Summarise the blocks of each sample, and merge the summaries."""
        observations, levels, layout = self.likelihood.observations, self.levels, self.layout
        only_block = self._only_block
        for block in only_block:  # the last pass may have left NaN there, which would spread to η
            block.columns.values[layout.row_of[-1]] = 0

        def summarised(sample: Sample) -> Summary:
            with np.errstate(all="ignore"):  # a step that goes too far shows in the deviance
                return summarise(only_block or observations(sample, levels, layout))

        return self.data.source.reduce(summarised, merge)

    def fold(
        self,
        summarise: Callable[[Observations], Summary],
        combine: Callable[[Summary, Summary], Summary] = operator.add,
    ) -> Summary:
        """Summarise each block, and combine the summaries in pairs: by default, add them."""
        return self.reduce(
            lambda blocks: reduce(combine, map(summarise, blocks)),
            lambda parts: reduce(combine, parts),
        )

    def gram(self, regression: Regression) -> CrossProducts:
        """Sum a regression's Gram matrix in float64."""
        layout = self.layout

        def summarise(blocks: Iterable[Observations]) -> Doubled:
            changed = (block.as_regression(*regression(block)) for block in blocks)
            return cross_products(layout, changed, 0)

        gram = self.reduce(summarise, lambda parts: reduce(doubled.add, parts))
        return with_rounding(self.data.design, gram, self.likelihood.shift)

    def solve(self, regression: Regression) -> Solved:
        """Fit a regression by least squares, as precisely as its conditioning requires."""
        data, likelihood = self.data, self.likelihood
        source = Transformed(data.source, partial(likelihood.regression_rows, regression))
        with np.errstate(invalid="ignore"):  # separation may leave no row with any weight
            if data.absorbs:
                solution, absorption = solve_absorbed(source.whole("absorb="))
            else:
                sums, absorption = self.gram(regression), None
                usable = sums if np.isfinite(sums.gram.high).all() else None
                solution = solve_rows(source, self.layout, data.row_counts.used, usable)
        return Solved.of(solution, absorption, self.layout, likelihood.shift)

    def largest_move(self, parameters: Floats) -> float:
        """Return the greatest |xθ| among the rows that have weight."""
        return self.fold(
            lambda block: float(np.abs(block.times(parameters) * (block.weights > 0)).max()), max
        )
