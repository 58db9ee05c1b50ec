"""Fit with factors that are swept out of the columns, not coded as columns of their own."""

from dataclasses import replace

import numpy as np
import pandas as pd

from formulareg.data.variable import ranks
from formulareg.design.columns import RESPONSE, Columns
from formulareg.design.rows import RowCounts
from formulareg.design.sample import Sample
from formulareg.errors import DataError, listing
from formulareg.fitting.fit import Absorption, Fit
from formulareg.fitting.passes import least_squares, rough_means
from formulareg.fitting.source import InMemory
from formulareg.linalg.arrays import Floats, Mask
from formulareg.linalg.blocks import Subterm
from formulareg.linalg.demean import ERROR_OF_ONE, ERROR_OF_SEVERAL, sweep

MOST_SWEPT_VALUES = 500_000_000


def fit_absorbed(sample: Sample, row_counts: RowCounts) -> Fit:
    """Sweep the absorbed factors out of every column, and fit what is left."""
    layout = sample.design.columns.layout
    if len(sample) * layout.size > MOST_SWEPT_VALUES:
        raise DataError(
            f"With absorb=, rows times columns may be at most {MOST_SWEPT_VALUES:,}; here they are "
            f"{len(sample):,} and {layout.size - 1:,}. Absorb the formula's large factors too."
        )
    # A constant is absorbed with the rest, so a column can lose its mean at no cost.
    shift = rough_means(sample) * [subterm.coding is None for subterm in layout.subterms]
    values = np.empty((layout.size, len(sample)))
    for rows, block in sample.blocks(shift):
        block.columns(out=values[:, rows])
    values = values[1:]
    weights = sample.row_weights()
    squares, centered_tss = _sums_of_squares(values, weights)
    codes, levels = zip(*map(sample.cells, sample.absorbed), strict=True)
    taken = sweep(values, [c.astype(np.intp) for c in codes], weights, squares)

    swept = _swept_sample(sample, values)
    source, offsets = InMemory(swept), shift[layout.subterm_of]
    error_squares = (ERROR_OF_ONE if len(codes) == 1 else ERROR_OF_SEVERAL) ** 2 * np.append(
        0, squares
    )
    solution = least_squares(
        source, swept.design.columns.layout, len(sample), error_squares=error_squares
    )
    combinations = np.vstack([solution.residual.high, solution.null])
    effects = [combinations[:, 1:] @ by_level for by_level in taken]
    effects[0] += combinations @ offsets[:, None]
    df = sum(map(len, levels)) - len(levels) + 1
    names = tuple(factor.name for factor in sample.absorbed)
    absorption = Absorption(
        sample, names, levels, tuple(effects), df, row_counts.singletons, centered_tss
    )
    return Fit(
        swept.design, source, solution, row_counts, sample.weights_name, absorption=absorption
    )


def _sums_of_squares(values: Floats, weights: Floats | None) -> tuple[Floats, float]:
    """Return the columns' squared lengths, and the response's about its mean."""
    response = values[-1]
    if weights is None:
        squares, size, total = np.einsum("ij,ij->i", values, values), len(response), response.sum()
    else:
        squares = np.einsum("ij,ij,j->i", values, values, weights)
        size, total = weights.sum(), weights @ response
    return squares, max(float(squares[-1] - total**2 / size), 0.0)


def _swept_sample(sample: Sample, values: Floats) -> Sample:
    """Return the sample as a design of plain numeric columns, with no intercept."""
    columns = sample.design.columns
    skip, keys = int(columns.intercept), [""] * len(values)
    for name, position in zip(columns.names[skip:], columns.working[skip:], strict=True):
        keys[position - 1] = name
    keys[-1] = RESPONSE
    plain = Columns(
        names=columns.names[skip:],
        terms=tuple(term._replace(columns=term.columns - skip) for term in columns.terms[skip:]),
        working=columns.working[skip:],
        subterms=tuple(Subterm(np.array([j]), numeric=j > 0) for j in range(len(keys) + 1)),
        products=((), *(((key, 0),) for key in keys)),
        crossings=(),
    )
    by_key = dict(zip(keys, sample.spread_out(values)[:, None], strict=True))
    return replace(sample, design=replace(sample.design, columns=plain), values=by_key)


def effects_by_level(absorption: Absorption) -> "dict[str, pd.Series[float]]":
    """Return the effects. After the first factor, each connected set's first level has 0."""
    effects = [effect[0].copy() for effect in absorption.effects]
    orders = [np.argsort(ranks(levels)) for levels in absorption.levels]
    for j in range(1, len(effects)):
        first_sets, sets = absorption.connected[0, j]
        baselines = effects[j][orders[j][np.unique(sets[orders[j]], return_index=True)[1]]]
        effects[0] += baselines[first_sets]
        effects[j] -= baselines[sets]
    parts = zip(absorption.names, absorption.levels, effects, orders, strict=True)
    return {
        name: pd.Series(effect, levels.rename(name)).iloc[order]
        for name, levels, effect, order in parts
    }


def absorbed_means(fit: Fit, sample: Sample) -> tuple[Floats, Mask]:
    """Return the fitted mean of new rows, effects included, and whether each can be estimated."""
    absorption, solution = fit.absorption, fit.solution
    assert absorption
    assert sample.source
    # The first combination gives the prediction. The rest must vanish, as they do in the fit.
    combinations = np.vstack([solution.residual.high, solution.null])
    values, sizes = np.empty((2, len(combinations), len(sample)))
    for rows, block in sample.blocks(np.zeros(len(sample.design.columns.subterms))):
        values[:, rows] = -block.times(combinations)
        sizes[:, rows] = np.abs(combinations) @ np.abs(block.columns()) if len(solution.null) else 0

    estimable, complete = np.ones((2, len(sample)), dtype=bool)
    found = []
    parts = zip(absorption.sample.absorbed, absorption.levels, absorption.effects, strict=True)
    for fitted, levels, effects in parts:
        if fitted.name not in sample.source:
            raise DataError(
                f"The new data need a column {fitted.name!r} for the absorbed factor. If that was "
                "given as an array or a computed Series, make it a column before fitting."
            )
        codes, labels = sample.source[fitted.name].cells
        codes = sample.used(codes)
        unseen = np.append(fitted.cells[1].get_indexer(labels) < 0, False)[codes]
        if unseen.any():
            raise DataError(
                f"{fitted.name} has no level {listing(labels[np.unique(codes[unseen])])} in the "
                "fitted data, so it has no effect to predict with. Leave those rows out."
            )
        found.append(np.append(levels.get_indexer(labels), -1)[codes])
        complete &= codes >= 0
        estimable &= found[-1] >= 0
        values += effects[:, found[-1]]
        sizes += effects.std(axis=1, keepdims=True)
    for (i, j), (first_sets, second_sets) in absorption.connected.items():
        estimable &= first_sets[found[i]] == second_sets[found[j]]
    if len(found) > 2:  # three can be tied though no two are, as age, period and cohort
        total = sum(effects[at] for effects, at in zip(absorption.cancelling, found, strict=True))
        estimable &= np.abs(total) < 1e-5
    estimable &= (np.abs(values[1:]) <= 1e-7 * sizes[1:]).all(axis=0)
    return np.where(complete, values[0], np.nan), estimable | ~complete
