"""Fit each group of a sample's rows, in batches or one at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.variable import NOWHERE
from formulareg.design.build import prepare_subset
from formulareg.design.columns import RESPONSE
from formulareg.design.new_rows import depends_on_other_rows
from formulareg.design.sample import Design, Sample
from formulareg.errors import FormularegError, listing, plural, quietly
from formulareg.fitting.fit import Fit
from formulareg.fitting.least_squares import LeastSquaresFit, fit_least_squares
from formulareg.fitting.pipeline import finished_as
from formulareg.fitting.source import FitData
from formulareg.linalg.arrays import Floats, Ints, rows_in_order
from formulareg.linalg.batched import LEVERAGE_POWERS, Batch, fit_batch
from formulareg.linalg.blocks import Block

BATCH_VALUES = 2**18
LARGEST_BATCHED = 2**17  # values in one group; a larger group is fitted as fast alone
WIDEST_BATCHED = 40
PADDING = 1.2  # the most that a batch's largest group may be, as a multiple of its smallest


@dataclass(frozen=True, eq=False)
class Groups:
    """A sample that spans all groups, each row's group (-1 if missing), and how to fit them."""

    sample: Sample
    codes: Ints
    keys: pd.Index
    cov_type: str
    maxlags: int | None

    @cached_property
    def members(self) -> "Members":
        """Every row of each group, complete or not."""
        rows, starts, sizes = Members.of(self.codes + 1, len(self.keys) + 1)
        return Members(rows, starts[1:], sizes[1:])  # the first were the rows of no group

    def fit_one(self, group: int) -> LeastSquaresFit:
        """Fit one group as `ols` would on its own, except that a factor may have one level."""
        sample, (rows, starts, sizes) = self.sample, self.members
        rows = rows[starts[group] : starts[group] + sizes[group]]
        alone = replace(
            sample,
            source=sample.source and sample.source.take(rows),
            all_index=sample.all_index[rows],
            variables={name: variable.take(rows) for name, variable in sample.variables.items()},
            weights=None if sample.weights is None else sample.weights.take(rows),
            groups=tuple(group.take(rows) for group in sample.groups),
            extras={option: extra.take(rows) for option, extra in sample.extras.items()},
        )
        fit = fit_least_squares(FitData.of(*prepare_subset(alone, NOWHERE, sample.design)))
        return finished_as(fit, self.cov_type, self.maxlags)

    @property
    def has_common_design(self) -> bool:
        """Whether a row of the design is the same, be it made from its group or from all rows."""
        design = self.sample.design
        factors = {RESPONSE: design.response, **design.factors}
        if any(
            f.origin or any(s is not None for s in f.learned.values()) for f in factors.values()
        ):
            return False
        return depends_on_other_rows(self.sample, factors) is None

    def batches(self, used: "Members") -> Iterator[tuple[Ints, Batch]]:
        """Yield groups of similar size with their fits. Large or wide groups are left out."""
        sample, layout = self.sample, self.sample.design.columns.layout
        if layout.size > WIDEST_BATCHED or self.cov_type not in ("nonrobust", *LEVERAGE_POWERS):
            return
        sample = sample.reordered(used.rows)  # a column at a time, which stays in the cache
        order = np.argsort(used.sizes, kind="stable")
        sizes = used.sizes[order]
        start, end = np.searchsorted(sizes, [0, LARGEST_BATCHED // layout.size], side="right")
        while start < end:
            similar = np.searchsorted(sizes, sizes[start] * PADDING, side="right")
            stop = min(similar, end, start + BATCH_VALUES // (layout.size * sizes[start]))
            chosen, steps = order[start:stop], np.arange(sizes[stop - 1])
            last = sizes[start:stop, None] - 1
            rows = used.starts[chosen, None] + np.minimum(steps, last)
            raw = sample.raw(rows.ravel())
            columns = Block(layout, raw, np.zeros(len(layout.subterms))).columns()
            weights = (steps <= last).astype(float)
            if raw.weights is not None:
                weights *= raw.weights.reshape(rows.shape)
            batch = fit_batch(
                columns.reshape(layout.size, *rows.shape),
                weights,
                intercept=layout.intercept,
                has_constant=layout.intercept or layout.has_all_dummies,
                cov_type=self.cov_type,
            )
            yield chosen, batch
            start = stop


class Members(NamedTuple):
    """Rows in order of their group, with where each group starts and how many it has."""

    rows: Ints
    starts: Ints
    sizes: Ints

    @classmethod
    def of(cls, codes: Ints, count: int) -> "Members":
        """Sort rows by their codes, keeping their order within a group."""
        sizes = np.bincount(codes, minlength=count)
        return cls(rows_in_order(codes), np.cumsum(sizes) - sizes, sizes)


_TOO_FEW = "too few complete rows"
_NOT_ESTIMABLE = "a level is absent or a column is aliased"
_NO_ERRORS = "standard errors cannot be estimated"


@dataclass(frozen=True, eq=False)
class GroupEstimates:
    """Results by group. `problems` holds the groups that have a NaN, by its cause."""

    params: Floats
    bse: Floats
    nobs: Ints
    df: Floats
    rsquared: Floats
    problems: dict[str, list[int]]

    def notes(self, groups: Groups) -> list[str]:
        """Name the groups that have a NaN, and say why."""
        return [
            f"NaN in {plural(len(keys), 'group')} ({listing(keys)}): {cause}."
            for cause, found in self.problems.items()
            if len(keys := groups.keys.take(sorted(found)))
        ]


def estimate_groups(groups: Groups) -> GroupEstimates:
    """Fit in batches where that is accurate, and each other group on its own."""
    sample, count = groups.sample, len(groups.keys)
    working = sample.design.columns.working
    used = Members.of(sample.used(groups.codes), count)
    params, bse = np.full((2, count, len(working)), np.nan)
    df, rsquared = np.full(params.shape, np.nan), np.full(count, np.nan)
    result = GroupEstimates(params, bse, used.sizes, df, rsquared, defaultdict(list))
    pending = np.ones(count, dtype=bool)
    for chosen, batch in groups.batches(used) if groups.has_common_design else ():
        present, good = batch.present[:, working], batch.accurate
        df_resid = used.sizes[chosen] - present.sum(axis=1)
        done = chosen[good]
        params[done] = np.where(present, batch.coefficients[:, working], np.nan)[good]
        bse[done] = np.sqrt(np.where(present, batch.variances[:, working], np.nan)[good])
        df[done], rsquared[done] = df_resid[good, None], batch.rsquared[good]
        result.problems[_NOT_ESTIMABLE] += chosen[good & ~present.all(axis=1)].tolist()
        result.problems[_TOO_FEW] += chosen[df_resid < 0].tolist()
        pending[chosen[good | (df_resid < 0)]] = False
    if pending.any():
        with quietly():
            for group in np.flatnonzero(pending).tolist():
                if cause := _fit_alone(groups, group, result):
                    result.problems[cause].append(group)
    return result


def _fit_alone(groups: Groups, group: int, result: GroupEstimates) -> str | None:
    """Fill in one group's results, and return the cause of any NaN."""
    shared = groups.sample.design
    if not result.nobs[group]:
        return _TOO_FEW
    try:
        fit = groups.fit_one(group)
    except FormularegError as error:
        return str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
    result.nobs[group] = fit.nobs
    if fit.nobs < len(fit.estimates.values):
        return _TOO_FEW
    position = {name: j for j, name in enumerate(shared.columns.names)}
    result.df[group], result.rsquared[group] = fit.estimates.df, fit.rsquared
    df = np.full(len(fit.columns.names), fit.estimates.coefficient_df)
    for own in _comparable(fit, shared):
        if (j := position.get(fit.columns.names[own])) is not None:
            result.params[group, j] = fit.estimates.values[own]
            result.bse[group, j] = fit.estimates.se[own]
            result.df[group, j] = df[own]
    if np.isnan(result.params[group]).any():
        return _NOT_ESTIMABLE
    return _NO_ERRORS if np.isnan(result.bse[group]).any() else None


def _comparable(fit: Fit, shared: Design) -> list[int]:
    """Return a group's columns whose coefficients mean what they do in the other groups."""
    dummies = all(s.coding is None or s.coding.marked is not None for s in fit.columns.subterms)
    recoded = {
        name
        for name, own in fit.design.factors.items()
        if own.levels != shared.factors[name].levels
        and not (dummies and fit.columns.baselines.get(name) == shared.columns.baselines.get(name))
    }
    # A new baseline changes the terms that hold the factor, and every term within those.
    changed = [set(term.factors) for term in fit.columns.terms if recoded & set(term.factors)]
    return [
        column
        for term in fit.columns.terms
        if not any(set(term.factors) <= factors for factors in changed)
        for column in term.columns.tolist()
    ]
