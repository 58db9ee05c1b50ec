"""Divide a sample's rows into groups, to be fitted in batches or one at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from formulareg.data.variable import NOWHERE, Variable, ranks
from formulareg.design.build import prepare_subset
from formulareg.design.columns import RESPONSE
from formulareg.design.new_rows import depends_on_other_rows
from formulareg.design.sample import Sample
from formulareg.fitting.estimate import finished, fit_sample
from formulareg.fitting.fit import Fit
from formulareg.linalg.arrays import Ints, narrowest, rows_in_order
from formulareg.linalg.batched import Batch, fit_batch
from formulareg.linalg.blocks import Block
from formulareg.linalg.sandwich import LEVERAGE_POWERS

BATCH_VALUES = 2**18
LARGEST_BATCHED = 2**17  # values in one group; a larger group is fitted as fast alone
WIDEST_BATCHED = 40
PADDING = 1.2  # the largest group of a batch over the smallest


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
        return Members.of(self.codes + 1, len(self.keys) + 1).without_first()

    def fit_one(self, rows: Ints) -> Fit:
        """Fit some rows as `ols` would on their own, but that a factor may have one level."""
        sample = self.sample
        alone = replace(
            sample,
            all_index=sample.all_index[rows],
            variables={name: variable.take(rows) for name, variable in sample.variables.items()},
            weights=None if sample.weights is None else sample.weights.take(rows),
            groups=tuple(group.take(rows) for group in sample.groups),
        )
        fit = fit_sample(*prepare_subset(alone, NOWHERE, sample.design))
        return finished(fit, self.cov_type, self.maxlags)

    @property
    def share_columns(self) -> bool:
        """Whether a row's columns are the same in its own group's design as in the whole."""
        design = self.sample.design
        factors = {RESPONSE: design.response, **design.factors}
        if any(
            f.origin or any(s is not None for s in f.learned.values()) for f in factors.values()
        ):
            return False
        return depends_on_other_rows(self.sample, factors) is None

    def batches(self, used: "Members") -> Iterator[tuple[Ints, Batch]]:
        """Fit groups of like size together. Some may be left out."""
        sample, layout = self.sample, self.sample.design.columns.layout
        if layout.size > WIDEST_BATCHED or self.cov_type not in ("nonrobust", *LEVERAGE_POWERS):
            return
        if (used.rows[1:] < used.rows[:-1]).any():  # one column at a time stays in the cache
            sample = sample.reordered(used.rows)
        order = np.argsort(used.sizes, kind="stable")
        sizes = used.sizes[order]
        start, end = np.searchsorted(sizes, [0, LARGEST_BATCHED // layout.size], side="right")
        while start < end:
            alike = np.searchsorted(sizes, sizes[start] * PADDING, side="right")
            stop = min(alike, end, start + BATCH_VALUES // (layout.size * sizes[start]))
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


@dataclass(frozen=True, eq=False)
class Members:
    """Rows in order of their group, with where each group starts and how many it has."""

    rows: Ints
    starts: Ints
    sizes: Ints

    @classmethod
    def of(cls, codes: Ints, count: int) -> "Members":
        """Sort rows by their codes, keeping their order within a group."""
        sizes = np.bincount(codes, minlength=count)
        return cls(rows_in_order(codes), np.cumsum(sizes) - sizes, sizes)

    def without_first(self) -> "Members":
        """Leave out group 0, and number the others from 0."""
        return Members(self.rows, self.starts[1:], self.sizes[1:])

    def __getitem__(self, group: int) -> Ints:
        return self.rows[self.starts[group] : self.starts[group] + self.sizes[group]]


def group_codes(by: Sequence[Variable]) -> tuple[Ints, pd.Index]:
    """Number the combinations of values that occur, in sorted order; -1 where one is missing."""
    codes, keys = np.zeros(len(by[0]), dtype=np.intp), list[pd.Index]()
    for variable in by:
        own, labels = variable.cells
        if not isinstance(variable.data, pd.Categorical):
            places = ranks(labels)
            own = np.append(places, -1).astype(narrowest(len(labels))).take(own)
            labels = labels.take(np.argsort(places))
        if not keys and not isinstance(variable.data, pd.Categorical):
            codes, keys = own.astype(np.intp), [labels]
            continue
        complete = (codes >= 0) & (own >= 0)
        codes[complete], pairs = pd.factorize((codes * len(labels) + own)[complete], sort=True)
        codes[~complete] = -1
        earlier, latest = np.divmod(pairs, len(labels))
        keys = [*(key[earlier] for key in keys), labels[latest]]
    names = [variable.name for variable in by]
    return codes, keys[0].rename(names[0]) if len(by) == 1 else pd.MultiIndex.from_arrays(
        keys, names=names
    )
