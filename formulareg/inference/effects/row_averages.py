"""How the fitted mean changes with one variable, on average over each group of rows."""

from dataclasses import replace

import numpy as np

from formulareg.data.variable import Values, Variable
from formulareg.design.sample import Sample
from formulareg.errors import DataError, plural
from formulareg.fitting.fit import Fit
from formulareg.fitting.links import IDENTITY, Link
from formulareg.inference.derivatives import derivative, factor_derivative
from formulareg.inference.effects.averaging import encode_factors
from formulareg.inference.effects.variables import readers
from formulareg.linalg.arrays import Floats, Ints, group_means


def rows_at(fit: Fit, sample: Sample, setting: dict[str, Values]) -> Sample:
    """Return the rows with some columns set to one value each."""
    design, values, length = sample.design, dict(sample.values), len(sample)
    single = {name: Variable(name, value) for name, value in setting.items()}
    repeated = {name: one.take(np.zeros(length, dtype=np.intp)) for name, one in single.items()}
    variables = sample.variables | repeated
    for key in dict.fromkeys(key for name in setting for key in readers(design, name)):
        is_constant = set(design.inputs(key)) <= set(setting)
        encoded = encode_factors(fit, [key], *((single, 1) if is_constant else (variables, length)))
        values[key] = np.broadcast_to(encoded[key], values[key].shape)
    return replace(sample, values=values, variables=variables)


def mean_differences(
    fit: Fit, link: Link, name: str, levels: Values, sample: Sample, groups: Ints
) -> list[Floats]:
    """Return the mean with every row at each later level, less that with all at the first.

    The `levels` of a computed factor are given by their positions.
    """
    design = fit.design
    keys = readers(design, name) if name in design.variables else [name]
    is_additive = all(len(design.inputs(key)) == 1 for key in keys) and not any(
        term.factors[1:] and set(keys) & set(term.factors) for term in design.columns.terms
    )
    if is_additive and link is IDENTITY and fit.has_linear_predictor:  # all rows agree
        groups = np.arange(groups.max() + 1)
        sample = sample.subset(np.zeros_like(groups))
    means, counts = [], sample.counts_or_ones()
    for position in range(len(levels)):
        if name in design.variables:
            rows = rows_at(fit, sample, {name: levels[[position]]})
        else:
            rows = replace(
                sample, values=sample.values | {name: np.full(len(sample), levels[position])}
            )
        means.append(fit.average(rows, groups, counts, link))
    return [mean - means[0] for mean in means[1:]]


def mean_slopes(
    fit: Fit, link: Link, name: str, keys: list[str], spread: float, sample: Sample, groups: Ints
) -> list[Floats]:
    """Return the mean derivative along a number that the factors `keys` read.

    `spread` is the size of a usual change in that number.
    """
    changes = {key: factor_derivative(sample, key, name) for key in keys}
    for key, change in changes.items():
        _check_slopes(change, key, name)
    if fit.has_linear_predictor:
        return [_by_product_rule(fit, link, sample, groups, changes, spread)]
    slopes = _by_differences(fit, link, sample, changes, spread)
    _check_slopes(slopes, "The curve", name)
    return [group_means(slopes.T, groups, sample.counts_or_ones())]


def _check_slopes(slopes: Floats, what: str, name: str) -> None:
    if undefined := np.count_nonzero(np.isnan(slopes[0])):
        raise DataError(
            f"{what} has no finite slope in {plural(undefined, 'row')}, or none that can be "
            f"computed. Choose where to take the slope, as in at={{{name!r}: 1}}."
        )


def _by_product_rule(
    fit: Fit, link: Link, sample: Sample, groups: Ints, changes: dict[str, Floats], spread: float
) -> Floats:
    """Average h′(η) η′, whose gradient is h′(η) x′ + h″(η) η′ x, for the inverse link h.

    A prime on η or on the design's row x is its derivative along the variable. Each term is a
    product of factors, so each factor's `changes` add their own part to it.
    """
    design, counts = fit.design, sample.counts_or_ones()
    before = np.zeros(1) if link is IDENTITY else fit.means(sample)[0]
    eta = before + fit.offsets(sample)
    slope_of_link = link.derivative(eta)
    first = np.zeros((groups.max() + 1, len(design.columns.names)))
    # Factors that share no term can be differentiated in one pass over the rows.
    share_terms = any(len(changes.keys() & term.factors) > 1 for term in design.columns.terms)
    passes = [{key: change} for key, change in changes.items()] if share_terms else [changes]
    for some in passes:
        changed = replace(sample, values=sample.values | some)
        terms = (term for term in design.columns.terms if some.keys() & term.factors)
        columns = np.concatenate([term.columns for term in terms])
        first[:, columns] += changed.column_means(groups, counts, slope_of_link, columns)
    if link is IDENTITY:
        return np.pad(fit.by_coefficient(first), [(0, 0), (0, 1)])
    # η is linear in each factor, so these differences are exact. Separation makes some η infinite.
    moved = ({key: sample.values[key] + spread * some[key] for key in some} for some in passes)
    with np.errstate(invalid="ignore"):
        rise = sum(fit.means(replace(sample, values=sample.values | m))[0] - before for m in moved)
        curvature = np.nan_to_num(link.second_derivative(eta) * rise / spread, posinf=0, neginf=0)
    second = sample.column_means(groups, counts, curvature)
    return fit.linearised(fit.estimates.combine(first).estimate, first + second)


def _by_differences(
    fit: Fit, link: Link, sample: Sample, changes: dict[str, Floats], spread: float
) -> Floats:
    """Differentiate each row's mean and its gradient numerically, along the factors' `changes`."""

    def linearised(steps: Floats, rows: Ints) -> Floats:
        some = sample.reordered(rows)
        moved = {key: some.values[key] + steps * change[:, rows] for key, change in changes.items()}
        some = replace(some, values=some.values | moved)
        return fit.average(some, np.arange(len(rows)), np.ones(len(rows)), link).T

    return derivative(linearised, np.zeros(len(sample)), spread, len(fit.columns.names) + 1)
