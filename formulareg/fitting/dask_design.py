"""Learn a design from a Dask frame.

A first pass brings back the sums from which transforms such as ``center(x)`` learn, and a few
*example rows*, which between them have every level and the earliest dates. The design is built from
those rows as from any small frame. If there are neither levels nor transforms to learn, the same
pass sums the Gram matrix, and least squares needs no other.
"""

import operator
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.dataset import GIVEN_WEIGHTS, Dataset
from formulareg.data.partitions import joined, reduce_partitions
from formulareg.data.variable import Variable
from formulareg.design.build import Reading, Roles, check_idle_terms, from_reading
from formulareg.design.factor import describe
from formulareg.design.rows import RowCounts
from formulareg.errors import DataError
from formulareg.fitting import dask_rows
from formulareg.fitting.dask_rows import Partitions, varies_by_partition
from formulareg.fitting.source import FitData, sample_cross_products
from formulareg.formula import transforms
from formulareg.formula.evaluation import Binding
from formulareg.formula.learning import Learned
from formulareg.formula.names import Namespace, portable
from formulareg.formula.parse import Formula, read_formula
from formulareg.formula.rewrite import ORDERED
from formulareg.formula.transforms import Recurrence, Transform
from formulareg.linalg import cross_products
from formulareg.linalg.arrays import Floats, Ints
from formulareg.linalg.blocks import Layout


@dataclass(frozen=True, eq=False)
class _Summary:
    """What the first pass brings back from one partition, or from several merged."""

    row_counts: RowCounts
    examples: pd.DataFrame
    checksums: Floats
    partial_states: dict[tuple[str, str], Any] = field(default_factory=dict)
    sums: tuple[Layout, cross_products.CrossProducts] | None = None


@dataclass(frozen=True, eq=False)
class _FirstPass:
    """What a worker needs to summarise a partition before there is a design."""

    formula: Formula
    constants: dict[str, Any]
    columns: tuple[str, ...]
    roles: Roles
    learned: dict[str, Learned]

    @property
    def needed(self) -> tuple[str, ...]:
        """The columns that the formula and the options read."""
        return tuple(sorted({*self.columns, *self.roles.column_names()}))

    def read(self, frame: pd.DataFrame, *, with_options: bool = False) -> Reading:
        names = Namespace(
            self.formula, Dataset(frame, frozen=True), self.constants, dict.fromkeys(self.columns)
        )
        return Reading(names, self.roles, self.learned, with_options=with_options, partition=True)

    def summarise(self, partition: pd.DataFrame) -> _Summary:
        reading = self.read(partition)
        rows = reading.rows
        for (name, _), state in rows.partial_states.items():
            can_be_merged = isinstance(state, Recurrence) and state.centre.ndim == 0
            if not can_be_merged:
                raise varies_by_partition(self.formula, self.formula.expression(name))
        examples, has_levels = _examples(reading)
        checksums = dask_rows.checksums(reading.names.table, self.needed)
        found = _Summary(
            rows.row_counts, partition.iloc[examples].copy(), checksums, rows.partial_states
        )
        if has_levels or rows.partial_states or not rows.row_counts.used:
            return found
        sample, _ = from_reading(reading)
        dask_rows.check_by_row(sample)
        return replace(found, sums=(sample.design.columns.layout, sample_cross_products(sample, 0)))

    def merge(self, parts: list[_Summary]) -> _Summary:
        row_counts = reduce(operator.add, (part.row_counts for part in parts))
        examples = joined([part.examples for part in parts])
        checksums = np.sum([part.checksums for part in parts], axis=0)
        parts = [part for part in parts if part.row_counts.used]
        if not parts:
            return _Summary(row_counts, examples, checksums)
        examples = examples.iloc[_examples(self.read(examples))[0]]
        partial_states = {
            key: transforms.merged([part.partial_states[key] for part in parts])
            for key in parts[0].partial_states
        }
        sums = [part.sums for part in parts if part.sums]
        merged = _Summary(row_counts, examples, checksums, partial_states)
        if len(sums) < len(parts) or len({layout.size for layout, _ in sums}) > 1:
            return merged
        layout = sums[0][0]
        return replace(merged, sums=(layout, cross_products.merge(layout, [s for _, s in sums])))


def _examples(reading: Reading) -> tuple[Ints, bool]:
    """Return the positions of the example rows, and whether any factor has levels or an origin."""
    rows = reading.rows
    if not rows.row_counts.used:
        return np.empty(0, dtype=np.intp), False
    everything = np.arange(len(reading.names.table.index))
    used = everything if rows.keep is None else everything[rows.keep]

    def first_of_each_level(variable: Variable) -> Ints:
        return used[~pd.Index(variable.factorized[0][used]).duplicated()]

    chosen = [used[:1]]
    for name in reading.names.formula.factors.keys() & rows.results.keys():
        variable = rows.results[name].variable
        factor = describe(name, rows.results[name], {}, rows.keep)
        if factor.categorical:
            chosen.append(first_of_each_level(variable))
        elif factor.origin:
            chosen.append(used[[variable.times[used].argmin()]])
    response = rows.results.get(reading.names.formula.response.name)
    if response and reading.roles.is_binary:  # three values are enough to refuse
        chosen.append(first_of_each_level(response.variable)[:3])
    has_levels = len(chosen) > 1
    # A user's function may depend on other rows. That shows only among rows that differ.
    for variable in (v for b in reading.bindings if not b.plain for v in b.inputs.values()):
        has_levels |= isinstance(variable.data, pd.Categorical)
        if variable.kind == "label":
            chosen.append(first_of_each_level(variable)[:8])
        elif variable.data.ndim == 1:
            values = variable.numbers[used]
            chosen.append(used[[values.argmin(), values.argmax()]])
    return np.unique(np.concatenate(chosen)), has_levels


def read_partitions(
    text: str, frame: Any, roles: Roles, missing: str, progress: bool | None
) -> FitData:
    """Learn the design of a Dask frame, and count its rows."""
    if roles.absorb is not None:
        raise dask_rows.needs_all_rows("absorb=")
    if frame.ndim != 2:
        raise DataError("The data cannot be one Dask column. Pass the whole frame.")
    table = Dataset(frame._meta)
    first_pass = _plan(Namespace(read_formula(text, table.names, roles.column_names()), table))
    single: dict[str, Any] = {}
    for option, given in {"weights": roles.weights, **roles.extras}.items():
        if option == "sigma" and isinstance(given, Real):
            single[option] = given
            continue
        frame, names = dask_rows.as_columns(frame, given, option, first_pass.columns)
        if len(names) > 1:
            raise DataError(f"{option}= must be one column; got {len(names)}.")
        single[option] = names[0] if names else None
    frame, groups = dask_rows.as_columns(frame, roles.groups, "groups", first_pass.columns)
    weights = single.pop("weights")
    named = single.get("sigma", weights)
    weights_name = named if named is None or named in table else GIVEN_WEIGHTS
    roles = replace(roles, weights=weights, groups=groups or None, extras=single)
    first_pass = replace(first_pass, roles=roles)
    needed = dask_rows.only(frame, first_pass.needed)
    used: int | None = None
    learners: list[Binding] = []
    while True:
        sent = replace(first_pass, constants=portable(first_pass.constants))
        found = reduce_partitions(needed, sent.summarise, sent.merge, progress=progress)
        found.row_counts.check(missing)
        if used not in (None, found.row_counts.used):  # what was learnt has left rows out
            raise varies_by_partition(first_pass.formula, learners[0].expression)
        for (name, call), state in found.partial_states.items():
            first_pass.learned.setdefault(name, {})[call] = state
        reading = first_pass.read(found.examples, with_options=True)
        used = found.row_counts.used
        learnt = {name for name, _ in found.partial_states}
        learners = [b for b in reading.bindings if b.expression.name in learnt]
        learners.sort(key=lambda binding: binding.plain)
        # Levels or missing values that come out of a transform are seen only once it is learnt.
        settled = not reading.rows.partial_states and all(binding.plain for binding in learners)
        if settled and not any(reading.rows.results[name].has_levels for name in learnt):
            break
    sample, _ = from_reading(reading, count=used)
    dask_rows.check_by_row(sample)
    design = sample.design
    source = Partitions(
        frame, design.portable(), roles, progress, first_pass.needed, found.checksums
    )
    return FitData(
        design, source, found.row_counts, weights_name, found.sums[1] if found.sums else None
    )


def _plan(names: Namespace) -> _FirstPass:
    """Look up every name, and refuse what is known to need other rows, before reading any."""
    formula = names.formula
    check_idle_terms(names)
    for expression in (formula.response, *formula.factors.values()):
        binding = Binding(expression, names)
        summarises = not all(isinstance(f, Transform) for f in binding.learners.values())
        if summarises or not ORDERED.isdisjoint(expression.attributes):
            raise varies_by_partition(formula, expression)
        if expression.options and Binding(expression.options, names, in_options=True).inputs:
            raise varies_by_partition(formula, expression)
    return _FirstPass(formula, names.constants, tuple(names.variables), Roles(), {})
