"""F tests between nested models."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulareg.data.variable import NOWHERE
from formulareg.design.sample import Sample
from formulareg.errors import DataError, FormularegError
from formulareg.fitting.fit import Fit
from formulareg.fitting.rlm.fit import RobustFit
from formulareg.inference.hypotheses import wald
from formulareg.inference.hypotheses.anova import HEADINGS, warn_of_problems
from formulareg.linalg.arrays import Floats, Ints
from formulareg.render import ResultFrame, result_frame

PURPOSE = "anova() of several models"
_ROUNDING_ANGLE = 1e-6  # the sine of an angle that is more than rounding
_ROUNDING_SHARE = 1e-6  # the same for a share of a curve's sum of squares, found by iteration


class _Model(NamedTuple):
    """A fit, with its rows and residuals in the order that all share."""

    fit: Fit
    sample: Sample
    residuals: Floats

    @property
    def name(self) -> str:
        return name_of(self.fit)


def name_of(fit: Fit) -> str:
    """Return a model's formula, with any absorbed factors."""
    absorbed = f" | {' + '.join(fit.absorption.names)}" if fit.absorption else ""
    return fit.design.formula.text + absorbed


def nested_anova(fits: Sequence[Fit]) -> ResultFrame:
    """Test each model against the next smaller, by the largest one's variance."""
    fits = sorted(fits, key=lambda fit: fit.parameters)
    names = list(map(name_of, fits))
    if robust := [fit for fit in fits if isinstance(fit, RobustFit)]:
        fits = _weighted_alike(robust)
    check_covariances(fits)
    if all(fit.has_linear_predictor for fit in fits):
        tests = _from_coefficients(fits) or _from_residuals(fits)
    else:
        tests = _of_curves(fits)
    problems = warn_of_problems(names[1:], tests)
    columns = {
        "df_resid": [fit.df_resid for fit in fits],
        "ssr": [fit.working.ssr for fit in fits],
        "df": [math.nan, *(test.df for test in tests)],
        "sum_sq": [math.nan, *(test.sum_sq for test in tests)],
        "F": [math.nan, *(test.statistic for test in tests)],
        "pvalue": [math.nan, *(test.pvalue for test in tests)],
    }
    basis = "known errors" if fits[-1].has_sigma else "residual variance"
    if not wald.is_classical(fits[-1].estimates):
        basis = f"covariance ({fits[-1].covariance.description})"
    notes = [f"Each model is tested against the one above, by the last one's {basis}.", *problems]
    headings = HEADINGS | {"df_resid": "residual df", "ssr": "RSS"}
    table = pd.DataFrame(columns, index=names)
    if robust:
        table = table.drop(columns=["ssr", "sum_sq"])
    return result_frame(table, "Tests of nested models", notes=notes, headings=headings)


def _weighted_alike(fits: Sequence[RobustFit]) -> list[Fit]:
    """Give robust fits the largest one's robustness weights, so that its Wald tests apply."""
    *smaller, largest = fits
    alike: list[Fit] = []
    for fit in smaller:
        weights = np.empty(len(fit.weights))
        weights[row_order(fit, largest)] = largest.weights
        alike.append(fit.with_weights(weights))
    return [*alike, largest]


def check_covariances(fits: Sequence[Fit]) -> None:
    """Refuse a robust covariance in any model but the last, unless that has the same."""
    if any(fit.covariance.kind not in ("nonrobust", fits[-1].covariance.kind) for fit in fits):
        raise FormularegError(
            f"The tests use the covariance of the largest model, {name_of(fits[-1])!r}, but a "
            "smaller one has another. Fit them with the same cov_type."
        )


def robust_tests(fits: Sequence[Fit]) -> list[wald.JointTest]:
    """Test what each model adds to the one before, in which it is known to be nested."""
    models = [_aligned(fit, fits[-1]) for fit in fits]
    return [_robust(small, large, models[-1]) for small, large in pairwise(models)]


def _from_coefficients(fits: Sequence[Fit]) -> list[wald.JointTest] | None:
    """Test the columns that each model adds; None if the residuals are needed."""
    largest, tests = fits[-1], []
    for small, large in pairwise(fits):
        added = added_columns(small, large)
        if added is None or not len(added):
            return None
        test = wald.of_columns(large.estimates, added, NOWHERE)
        if large is not largest:
            if not wald.is_classical(largest.estimates):
                return None
            test = wald.of_sum_of_squares(largest.estimates, test.sum_sq, test.df)
        tests.append(test)
    return tests


def _from_residuals(fits: Sequence[Fit]) -> list[wald.JointTest]:
    """Test the fall in the residual sum of squares, however the models' columns are written."""
    models = [_aligned(fit, fits[-1]) for fit in fits]
    largest, weights, tests = models[-1], models[-1].sample.row_weights_or_ones(), []
    for small, large in pairwise(models):
        gain, df = small.residuals - large.residuals, large.fit.parameters - small.fit.parameters
        if not _is_nested(small, large, gain, weights):
            raise _not_nested(small, large)
        test = wald.of_sum_of_squares(
            largest.fit.estimates, float(weights @ gain**2) if df else 0.0, df
        )
        if df and not wald.is_classical(largest.fit.estimates):
            test = _robust(small, large, largest)._replace(sum_sq=test.sum_sq)
        tests.append(test)
    return tests


def _of_curves(fits: Sequence[Fit]) -> list[wald.JointTest]:
    """Test by the extra sum of squares, if each model can give the smaller's fitted values."""
    if not wald.is_classical(fits[-1].estimates):
        raise FormularegError(
            "anova() of curves needs the classical covariance. With a robust one, test the larger "
            "model's parameters, as in f_test('c = 0')."
        )
    tests = []
    for small, large in pairwise(_aligned(fit, fits[-1]) for fit in fits):
        large.fit.refuse_if_absorbed("anova() against a curve")
        rows = replace(large.fit.rows(PURPOSE), positions=large.sample.positions)
        means, ssr = rows.response() - small.residuals, small.fit.working.ssr
        if large.fit.least_ssr(means, rows) > _ROUNDING_SHARE * ssr and not small.fit.is_perfect:
            raise _not_nested(small, large)
        df, gain = large.fit.parameters - small.fit.parameters, ssr - large.fit.working.ssr
        if gain < -_ROUNDING_SHARE * ssr and not large.fit.is_perfect:
            raise FormularegError(
                f"{large.name!r} fits worse than the smaller {small.name!r}, so it is at a local "
                "minimum. Fit it with no start=, or start from the smaller one's estimates."
            )
        tests.append(wald.of_sum_of_squares(fits[-1].estimates, max(gain, 0.0) if df else 0.0, df))
    return tests


def _not_nested(small: _Model, large: _Model) -> FormularegError:
    other = "cross_validate()" if large.fit.resists_outliers else "AIC, as compare() does"
    return FormularegError(
        f"{small.name!r} is not nested in {large.name!r}, so no F test applies. Compare them "
        f"instead by {other}."
    )


def _aligned(fit: Fit, largest: Fit) -> _Model:
    order, sample = row_order(fit, largest), fit.working.rows(PURPOSE)
    if not isinstance(order, slice):
        sample = sample.using(order)
    return _Model(fit, sample, fit.residuals[order])


def row_order(fit: Fit, largest: Fit) -> slice | Ints:
    """Check that a fit has the largest one's rows, response and weights, and find their order."""
    ours, theirs = fit.rows(PURPOSE), largest.rows(PURPOSE)
    both = f"{name_of(fit)!r} and {largest.design.formula.text!r}"
    order: slice | np.ndarray = slice(None)
    # Labels may differ, as after reset_index(), where the responses show the rows to be the same.
    if len(ours) == len(theirs) and ours.index.is_unique and theirs.index.is_unique:
        found = ours.index.get_indexer(theirs.index)
        if (found >= 0).all() and not np.array_equal(ours.response(), theirs.response()):
            order = found
    if len(ours) != len(theirs) or not _same(ours.response()[order], theirs.response()):
        if len(ours) == len(theirs) and ours.index.equals(theirs.index):
            raise DataError(
                f"{both} have different responses, so no test applies. To weigh a transformed "
                "response against the plain one, use compare()."
            )
        raise DataError(
            f"{both} were fitted to different rows ({len(ours):,} and {len(theirs):,}). Fit both "
            "to the same ones: if values are missing, call dropna() on the columns of both first."
        )
    if not _same(ours.row_weights_or_ones()[order], theirs.row_weights_or_ones()):
        raise DataError(f"{both} have different weights. Fit both with the same ones.")
    return order


def _same(first: Floats, second: Floats) -> bool:
    return np.array_equal(first, second) or np.allclose(first, second, rtol=1e-13, atol=0)


def _same_absorbed(first: _Model, second: _Model) -> bool:
    """Tell whether the absorbed factors of both divide the rows in the same ways."""
    ours, theirs = (
        sorted(pd.factorize(sample.codes(factor))[0].tobytes() for factor in sample.absorbed)
        for sample in (first.sample, second.sample)
    )
    return ours == theirs


def _is_nested(small: _Model, large: _Model, gain: Floats, weights: Floats) -> bool:
    if not _same_absorbed(small, large):
        # What a larger model gains over one within it is orthogonal to its own residuals.
        ssr = large.fit.working.ssr
        tolerance = 1e-5 * math.sqrt(weights @ gain**2 * ssr / len(gain)) + 1e-9 * ssr
        return bool(abs((weights * gain) @ large.residuals) <= tolerance)
    # If a random combination of the smaller model's columns is in the larger one's span, all are.
    coefficients = np.random.default_rng(0).standard_normal(small.fit.rank)
    combination = small.fit.working.combined(small.sample, coefficients)
    outside = large.fit.working.unexplained(large.sample, combination)
    return bool(weights @ outside**2 <= _ROUNDING_ANGLE**2 * (coefficients @ coefficients))


def _robust(small: _Model, large: _Model, largest: _Model) -> wald.JointTest:
    """Test the directions that `large` adds, by the largest model's covariance."""
    if not (_same_absorbed(small, largest) and _same_absorbed(large, largest)):
        raise FormularegError(
            "A robust F test cannot test absorbed effects, which have no covariance. Absorb the "
            "same factors in every model, or use the classical covariance."
        )
    fit, outer = largest.fit, _span(large, largest)
    directions = wald.complement(_span(small, largest) @ outer.T) @ outer
    # Where the smaller model has no constant, the response's mean is tested too.
    whitened = fit.estimates.whitened(centred=small.fit.working.has_constant)
    return wald.of_directions(fit.estimates, directions, directions @ whitened)


def _span(model: _Model, largest: _Model) -> Floats:
    """Return a model's orthonormal basis in the largest one's, one vector to a row."""
    if model is largest:
        return np.eye(model.fit.rank)
    ours, theirs, weights = (
        model.fit.working,
        largest.fit.working,
        largest.sample.row_weights_or_ones(),
    )
    if theirs.suits_cells(largest.sample) and ours.is_well_conditioned:
        our_cells, our_table = ours.by_cell(model.sample)
        their_cells, their_table = theirs.by_cell(largest.sample)
        products = ((our_cells.T * weights) @ their_cells).toarray()
        return np.asarray(our_table.T @ products @ their_table)
    result = np.zeros((ours.rank, theirs.rank))
    for rows, whitened in theirs.whitened_blocks(largest.sample):
        result += ours.whitened_rows(model.sample, rows) * weights[rows] @ whitened.T
    return result


def added_columns(small: Fit, large: Fit) -> Ints | None:
    """Return the columns that `large` adds to those of `small`; None unless that is plainly all."""
    if (fewer := small.rows_in_memory) is None or (more := large.rows_in_memory) is None:
        return None
    ours, theirs = small.design, large.design
    # The caller's variables may have changed between the fits, and with them a named contrast.
    if small.absorption or large.absorption or large.estimates.aliased or ours.constants:
        return None
    shared = set(ours.columns.names)
    added = np.flatnonzero([name not in shared for name in theirs.columns.names])
    alike = len(shared) + len(added) == len(theirs.columns.names) and all(
        name in theirs.factors and factor.levels == theirs.factors[name].levels
        for name, factor in ours.factors.items()
    )
    return added if alike and _same_rows(fewer, more) else None


def _same_rows(ours: Sample, theirs: Sample) -> bool:
    return (
        ours.all_index.equals(theirs.all_index)
        and _identical(ours.positions, theirs.positions)
        and _identical(ours.row_weights(), theirs.row_weights())
        and all(_identical(values, theirs.values[key]) for key, values in ours.values.items())
    )


def _identical(first: NDArray[Any] | None, second: NDArray[Any] | None) -> bool:
    if first is None or second is None:
        return first is second
    is_one_buffer = first.__array_interface__ == second.__array_interface__
    return is_one_buffer or np.array_equal(first, second)
