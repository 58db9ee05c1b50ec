"""Absorb factors: demean the columns within their levels, rather than code them as dummies.

By the Frisch-Waugh-Lovell theorem, the other coefficients and the residuals are the same.
"""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.variable import ranks
from formulareg.design.columns import Columns
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError, unseen_levels
from formulareg.fitting.source import InMemory, rough_means, solve_rows
from formulareg.fitting.working import plain_columns, with_plain_columns
from formulareg.linalg.arrays import Floats, Ints, Mask
from formulareg.linalg.demean import (
    ERROR_OF_ONE,
    ERROR_OF_SEVERAL,
    demean,
    random_null_effects,
)
from formulareg.linalg.factor_rank import connected_components, rank_of_dummies
from formulareg.linalg.solver import Solution
from formulareg.linalg.threads import for_each

MOST_DEMEANED_VALUES = 500_000_000


def solve_absorbed(sample: Sample) -> tuple[Solution, "Absorption"]:
    """Demean every column within the absorbed factors, and solve for what is left."""
    layout = sample.design.columns.layout
    if len(sample) * layout.size > MOST_DEMEANED_VALUES:
        raise DataError(
            f"With absorb=, rows times columns may be at most {MOST_DEMEANED_VALUES:,}; here they "
            f"are {len(sample):,} and {layout.size - 1:,}. Absorb the formula's large factors too."
        )
    # A constant is absorbed with the rest, so a column can lose its mean at no cost.
    weights = sample.row_weights()
    shift = _shift(sample, weights) * [subterm.coding is None for subterm in layout.subterms]
    values = np.empty((layout.size, len(sample)))
    for_each(
        lambda rows: sample.block(rows, shift).columns(values[:, rows]),
        sample.slices(),
        layout.size,
    )
    values = values[1:]
    squares, centered_tss = _sums_of_squares(values, weights)
    codes, levels = zip(*map(sample.factorized, sample.absorbed), strict=True)
    subtracted = demean(values, [c.astype(np.intp) for c in codes], weights, squares)

    values, columns = sample.spread_out(values), Absorption.columns(sample.design)
    source = InMemory(with_plain_columns(sample, columns, values))
    relative_error = ERROR_OF_ONE if len(codes) == 1 else ERROR_OF_SEVERAL
    error_squares = (relative_error**2 + sample.design.rounding**2) * np.append(0, squares)
    total_weight = len(sample) if weights is None else weights.sum()
    error_squares += (sample.design.rounding * shift[layout.subterm_of]) ** 2 * total_weight
    solution = solve_rows(source, columns.layout, len(sample), error_squares=error_squares)
    combinations = np.vstack([solution.residual.high, solution.null])
    effects = [combinations[:, 1:] @ by_level for by_level in subtracted]
    effects[0] += combinations @ shift[layout.subterm_of, None]
    df, is_bound = rank_of_dummies(codes)
    names = tuple(factor.name for factor in sample.absorbed)
    return solution, Absorption(names, levels, tuple(effects), df, centered_tss, values, is_bound)


def _shift(sample: Sample, weights: Floats | None) -> Floats:
    """Return rough means of the rows that have weight, as those that a GLM separates do not."""
    if weights is None or weights.all():
        return rough_means(sample)
    if not weights.any():
        return np.zeros(len(sample.design.columns.subterms))
    return rough_means(sample.reordered(np.flatnonzero(weights)))


def _sums_of_squares(values: Floats, weights: Floats | None) -> tuple[Floats, float]:
    """Return the columns' squared lengths, and the response's about its mean."""
    response = values[-1]
    if weights is None:
        squares, size, total = np.einsum("ij,ij->i", values, values), len(response), response.sum()
    else:
        squares = np.einsum("ij,ij,j->i", values, values, weights)
        size, total = weights.sum(), weights @ response
    return squares, max(float(squares[-1] - total**2 / size), 0.0)


@dataclass(frozen=True, eq=False)
class Absorption:
    """The absorbed factors of a fit. Its methods take the `fitted` rows.

    Attributes
    ----------
    names, levels
        Each absorbed factor's name, and the levels that the rows used have.
    effects
        For each factor, a matrix with a column for each level. Its first row holds the effects.
        The others hold what demeaning subtracted from Zv, for each null vector v of the solution.
    df, df_is_bound
        The rank of the factors' dummies, and whether that is only an upper bound on it.
    centered_tss
        The response's sum of squares about its mean, before demeaning.
    demeaned
        The working columns after the constant, one to a row, over all the rows that were given.
    """

    names: tuple[str, ...]
    levels: tuple[pd.Index, ...]
    effects: tuple[Floats, ...]
    df: int
    centered_tss: float
    demeaned: Floats
    df_is_bound: bool = False
    _cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def columns(design: Design) -> Columns:
        """Return the design's columns that keep a coefficient."""
        columns, skip = design.columns, int(design.columns.intercept)
        terms = tuple(term._replace(columns=term.columns - skip) for term in columns.terms[skip:])
        return plain_columns(columns.names[skip:], terms, columns.working[skip:])

    def demeaned_rows(self, fitted: Sample) -> Sample:
        """Return the rows with their columns and their response demeaned."""
        return with_plain_columns(fitted, self.columns(fitted.design), self.demeaned)

    def _components(self, fitted: Sample) -> dict[tuple[int, int], tuple[Ints, Ints]]:
        """For each pair of factors, return the connected component of each level of both."""
        if "components" not in self._cache:
            codes = [fitted.codes(factor) for factor in fitted.absorbed]
            pairs = itertools.combinations(range(len(codes)), 2)
            self._cache["components"] = {
                (i, j): connected_components(codes[i], codes[j]) for i, j in pairs
            }
        return dict(self._cache["components"])

    def _null_effects(self, fitted: Sample) -> list[Floats]:
        """Return random effects for each factor that add up to 0 in every estimable row."""
        if "null" not in self._cache:
            codes = [fitted.codes(factor).astype(np.intp) for factor in fitted.absorbed]
            self._cache["null"] = random_null_effects(codes)
        return list(self._cache["null"])

    def effects_by_level(self, fitted: Sample) -> "dict[str, pd.Series[float]]":
        """Return the effects. After the first factor, each component's first level has 0."""
        effects = [effect[0].copy() for effect in self.effects]
        orders = [np.argsort(ranks(levels)) for levels in self.levels]
        for j in range(1, len(effects)):
            first_sets, sets = self._components(fitted)[0, j]
            baselines = effects[j][orders[j][np.unique(sets[orders[j]], return_index=True)[1]]]
            effects[0] += baselines[first_sets]
            effects[j] -= baselines[sets]
        parts = zip(self.names, self.levels, effects, orders, strict=True)
        return {
            name: pd.Series(effect, levels.rename(name)).iloc[order]
            for name, levels, effect, order in parts
        }

    def predictions(
        self, solution: Solution, fitted: Sample, sample: Sample
    ) -> tuple[Floats, Mask]:
        """Return X b for new rows, with their levels' effects, and which are estimable."""
        assert sample.source
        # The first vector gives the prediction. A row z is estimable if zv = 0 for the others.
        combinations = np.vstack([solution.residual.high, solution.null])
        combinations[:, -1] = 0  # the response, which the fitted rows have, takes no part
        values, sizes = np.empty((2, len(combinations), len(sample)))
        for rows, block in sample.blocks(np.zeros(len(sample.design.columns.subterms))):
            values[:, rows] = -block.times(combinations)
            sizes[:, rows] = (
                np.abs(combinations) @ np.abs(block.columns()) if len(solution.null) else 0
            )

        estimable, complete = np.ones((2, len(sample)), dtype=bool)
        level_codes = []
        for factor, levels, effects in zip(fitted.absorbed, self.levels, self.effects, strict=True):
            if factor.name not in sample.source:
                raise DataError(
                    f"The new data need a column {factor.name!r} for the absorbed factor. If that "
                    "was given as an array or a computed Series, make it a column before fitting."
                )
            codes, labels = sample.source[factor.name].factorized
            codes = sample.used(codes)
            unseen = np.append(factor.factorized[1].get_indexer(labels) < 0, False)[codes]
            if unseen.any():
                raise unseen_levels(factor.name, labels[np.unique(codes[unseen])], levels)
            level_codes.append(np.append(levels.get_indexer(labels), -1)[codes])
            complete &= codes >= 0
            estimable &= level_codes[-1] >= 0
            values += effects[:, level_codes[-1]]
            sizes += effects.std(axis=1, keepdims=True)
        for (i, j), (first_sets, second_sets) in self._components(fitted).items():
            estimable &= first_sets[level_codes[i]] == second_sets[level_codes[j]]
        if len(level_codes) > 2:  # three can be collinear though no two are: age, period, cohort
            total = sum(
                effects[at]
                for effects, at in zip(self._null_effects(fitted), level_codes, strict=True)
            )
            estimable &= np.abs(total) < 1e-5
        tolerance = 1e-5 if np.any(sample.design.rounding) else 1e-7
        estimable &= (np.abs(values[1:]) <= tolerance * sizes[1:]).all(axis=0)
        return np.where(complete, values[0], np.nan), estimable | ~complete
