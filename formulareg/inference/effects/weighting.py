"""The weight of each cell of a reference grid: equal or proportional, and within any nesting."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd

from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError, check_choice
from formulareg.fitting.fit import Fit
from formulareg.inference.effects.reference_grid import grid_inputs
from formulareg.inference.effects.variables import Grid, level_codes, stated_levels
from formulareg.linalg.arrays import Floats


@dataclass(frozen=True, eq=False)
class Weighting:
    """How the cells of a grid are weighted. By default all count equally.

    Attributes
    ----------
    cells
        The total weight of the rows in each cell that has any, indexed by the levels' positions.
    proportional
        The factors whose levels count in proportion to that weight.
    nesting
        For each nested factor, those within which it is nested.
    """

    cells: "pd.Series[float]" = field(default_factory=pd.Series)
    proportional: Collection[str] = ()
    nesting: dict[str, list[str]] = field(default_factory=dict)

    @property
    def nested(self) -> set[str]:
        """The factors that have a part in any nesting, and so must be averaged together."""
        return set(self.nesting).union(*self.nesting.values())

    def of(self, grid: Grid, names: Sequence[str]) -> Floats:
        """Return the weight of each cell of some variables, the last varying fastest."""
        weights = np.ones([len(grid[name]) for name in names])
        if self.proportional:
            weights *= self._totals(grid, names, {*self.proportional, *self.nested})
            return weights.ravel()
        for inner, outer in self.nesting.items():
            if inner in names:
                occurs = self._totals(grid, names, {inner, *outer}) > 0
                weights *= occurs / np.maximum(occurs.sum(names.index(inner), keepdims=True), 1)
        return weights.ravel()

    def _totals(self, grid: Grid, names: Sequence[str], by: set[str]) -> Floats:
        """Tabulate the rows' weight `by` some of the variables, with an axis for every one."""
        totals = np.zeros([len(grid[name]) if name in by else 1 for name in names])
        index, zeros = self.cells.index, np.zeros(len(self.cells), dtype=np.intp)
        codes = [index.get_level_values(name) if name in by else zeros for name in names]
        np.add.at(totals, tuple(map(np.asarray, codes)), self.cells.to_numpy() if names else 1)
        return totals


def weighting_of(
    fit: Fit, grid: Grid, focus: Sequence[str], chosen: Collection[str], weights: str
) -> Weighting:
    """Find the weights for means by `focus`. Numbers that were `chosen` always count equally."""
    check_choice("weights", weights, ("equal", "proportional"))
    design, stated = fit.design, stated_levels(fit.design)
    factors = [
        name
        for name in grid
        if name in stated
        or design.variables.get(name) in ("label", "boolean")
        or (len(grid[name]) > 1 and name not in chosen)
    ]
    proportional = [name for name in factors if name not in focus and weights == "proportional"]
    # Nesting leaves cells empty, which matters only where it makes columns aliased.
    is_aliased = fit.has_linear_predictor and not fit.estimates.is_full_rank
    nested_pairs = _nested_pairs(design, grid, factors) if is_aliased else []
    if not (proportional or nested_pairs):
        return Weighting()
    cells = fit.source.reduce(partial(_cell_totals, {name: grid[name] for name in factors}), _merge)
    if cells.empty:
        raise DataError("No row has the levels in at= together. Choose others.")
    occurring, nesting = cells.index.to_frame(index=False), dict[str, list[str]]()
    for inner, outer in nested_pairs:
        pairs = len(occurring[[inner, outer]].drop_duplicates())
        # Levels that each occur in several of the outer ones, but not all, cannot be compared.
        is_comparable = inner not in focus or outer in focus or pairs == occurring[inner].nunique()
        if is_comparable and pairs < len(grid[inner]) * len(grid[outer]):
            nesting.setdefault(inner, []).append(outer)
    return Weighting(cells, proportional, nesting)


def _cell_totals(levels: Grid, sample: Sample) -> "pd.Series[float]":
    codes = pd.DataFrame({name: level_codes(sample, name, levels[name]) for name in levels})
    weights = pd.Series(sample.row_weights_or_ones(), codes.index, copy=True)
    if trials := sample.extras.get("trials"):
        weights *= sample.used(trials.numbers)
    return weights[(codes >= 0).all(axis=1)].groupby([codes[name] for name in levels]).sum()


def _merge(parts: "list[pd.Series[float]]") -> "pd.Series[float]":
    return pd.concat(parts).groupby(level=list(range(parts[0].index.nlevels))).sum()


def _nested_pairs(design: Design, grid: Grid, factors: list[str]) -> list[tuple[str, str]]:
    """Return the pairs (b, a) where b is only in terms that have a, as in ``a / b``."""
    terms: dict[str, set[str]] = defaultdict(set)
    for term in design.columns.terms:
        for key in term.factors:
            for name in grid_inputs(design, grid, key):
                terms[name].add(term.name)
    return [(b, a) for b, a in permutations(factors, 2) if set() < terms[b] < terms[a]]
