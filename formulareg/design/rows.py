"""Evaluate a formula on a table, and decide which rows are complete."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.dataset import GIVEN_WEIGHTS, Dataset
from formulareg.data.variable import NOWHERE, Variable
from formulareg.errors import DataError, listing, plural
from formulareg.formula.evaluation import Binding, Result
from formulareg.formula.learning import Learned, Learning, PartialState
from formulareg.linalg.arrays import Ints, Mask
from formulareg.linalg.demean import drop_singletons

MOST_COUNTED = 1e15  # float64 holds every whole number up to here


@dataclass(frozen=True)
class RowCounts:
    """How many rows were used, and left out for each reason. `missing` counts by column.

    With ``counts=``, a row counts as all those that it stands for, and `counted` is the number of
    rows that stand for those used. `with_sigma` is the number whose standard deviation is known.
    """

    used: int = 0
    dropped: int = 0
    weightless: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    log_weights: float = 0.0
    singletons: int = 0
    counted: int = 0
    with_sigma: int = 0

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.used + other.used,
            self.dropped + other.dropped,
            self.weightless + other.weightless,
            dict(Counter(self.missing) + Counter(other.missing)),
            self.log_weights + other.log_weights,
            self.singletons + other.singletons,
            self.counted + other.counted,
            self.with_sigma + other.with_sigma,
        )

    def by_column(self) -> str:
        """List the missing values by column, the worst first."""
        counts = [f"{name}: {count:,}" for name, count in Counter(self.missing).most_common()]
        return listing(counts, most=8, quote=False)

    def check(self, missing: str) -> None:
        """Refuse if no row is left, or if rows are incomplete and `missing` is ``"raise"``."""
        if self.dropped and missing == "raise":
            raise DataError(
                f"Values are missing in {plural(self.dropped, 'row')} ({self.by_column()}). Fill "
                'them, or pass missing="drop".'
            )
        if self.used:
            return
        if self.singletons:
            raise DataError(
                "No rows are left to fit: each is alone in a level of an absorbed factor, which "
                "then fits it exactly. Absorb a factor whose levels have several rows."
            )
        if self.weightless:
            raise DataError("No rows are left to fit: every complete row has weight 0.")
        if self.dropped:
            raise DataError(
                f"No rows are left to fit: each of the {self.dropped:,} lacks some value "
                f"({self.by_column()}). Leave out or fill the columns that are mostly missing."
            )
        raise DataError("The data have no rows. Check any filter that was applied to them.")


class Evaluated(NamedTuple):
    """Each expression's value on every row, and which rows to use: None for all.

    There are no `results` if there are no rows to use. In a partition, a stateful transform such as
    ``center(x)`` gives no result, but this partition's sums in `partial_states`, by name and call.
    """

    results: dict[str, Result]
    learned: dict[str, Learned]
    keep: Mask | None
    row_counts: RowCounts
    partial_states: dict[tuple[str, str], Any]


def evaluate_rows(
    bindings: Sequence[Binding],
    index: pd.Index,
    *,
    learned: Mapping[str, Learned] | None = None,
    with_options: bool = True,
    partition: bool = False,
    weights: Variable | None = None,
    counts: Variable | None = None,
    trials: Variable | None = None,
    extras: Iterable[Variable] = (),
    absorbed: Sequence[Variable] = (),
    exclude: Ints = NOWHERE,
) -> Evaluated:
    """Evaluate expressions so that stateful transforms learn only from the rows that are used.

    Parameters
    ----------
    learned
        The state that the transforms already have, by expression. Unless this is a `partition`, it
        must be all that they need.
    partition
        Whether these are only some of the rows, which must not be learnt from alone.
    weights, extras, absorbed
        Further columns that a row must have. A row is not used if its weight is 0, or if it is
        alone in a level of an absorbed factor.
    counts
        The number of identical rows that each stands for. It is among the `extras`.
    trials
        A binomial response's trials, also among the `extras`. A row with none has no weight.
    exclude
        The positions of rows that are neither used nor counted.
    """
    needed = [variable for binding in bindings for variable in binding.required]
    needed += [*extras, *absorbed, *([] if weights is None else [weights])]
    gaps = {variable.name: variable.missing for variable in needed if len(variable.missing)}
    weightless = NOWHERE if weights is None else _zero_weight_rows(weights, index)
    if trials is not None and trials.kind == "number":
        weightless = np.union1d(weightless, np.flatnonzero(trials.numbers == 0))
    frozen = learned is not None and not partition
    sizes = None if counts is None else _checked_counts(counts, index)
    if sizes is not None:
        exclude = np.union1d(exclude, np.flatnonzero(sizes == 0))
    results: dict[str, Result] = {}
    states: dict[str, Learned] = {}
    partial_states: dict[tuple[str, str], Any] = {}
    made_missing: dict[str, Ints] = {}  # the complete rows in which each expression gives NaN

    def choose(ignoring: str | None = None) -> tuple[Mask | None, RowCounts]:
        others = {name: rows for name, rows in made_missing.items() if name != ignoring}
        return _choose_rows(len(index), gaps | others, weightless, exclude, absorbed, sizes)

    def run(binding: Binding, keep: Mask | None) -> None:
        name = binding.expression.name
        states[name] = dict(learned.get(name, {})) if learned else {}
        try:
            learning = Learning(states[name], keep, index, partition, frozen, sizes)
            results[name] = binding.evaluate(learning, with_options=with_options)
            lost = results[name].lost
        except PartialState as partial_state:
            partial_states[name, partial_state.call] = partial_state.state
            lost = partial_state.lacking
        if len(lost := _among(lost, keep)):
            made_missing[name] = np.union1d(lost, made_missing.get(name, NOWHERE))

    keep, row_counts = choose()
    for binding in bindings if row_counts.used else ():
        run(binding, keep)
    if made_missing:
        for binding in bindings if choose()[1].used else ():
            if (
                states[binding.expression.name] or partition
            ) and not frozen:  # there are fewer rows to learn from
                run(binding, choose(ignoring=binding.expression.name)[0])
        keep, row_counts = choose()
    if not row_counts.used:
        return Evaluated({}, {}, keep, row_counts, {})

    for name, result in results.items():
        not_finite, failed = _among(result.variable.not_finite, keep), _among(result.failed, keep)
        if len(not_finite) or len(failed):
            raise _not_finite(name, np.union1d(not_finite, failed), index)
    if weights is not None:
        used = slice(None) if keep is None else keep
        logs = np.log(weights.numbers[used])
        total = float(logs.sum() if sizes is None else logs @ sizes[used])
        row_counts = replace(row_counts, log_weights=total)
    return Evaluated(results, states, keep, row_counts, partial_states)


def _among(positions: Ints, keep: Mask | None) -> Ints:
    return positions if keep is None or not len(positions) else positions[keep[positions]]


def _choose_rows(
    length: int,
    gaps: Mapping[str, Ints],
    weightless: Ints,
    exclude: Ints,
    absorbed: Sequence[Variable],
    sizes: Ints | None,
) -> tuple[Mask | None, RowCounts]:
    """Return the rows to use, and count them: each as its size, if there are `sizes`."""
    if not (gaps or len(weightless) or len(exclude) or absorbed or sizes is not None):
        return None, RowCounts(length)
    keep = np.ones(length, dtype=bool)

    def kept(rows: Ints | slice = slice(None)) -> int:
        return int(np.count_nonzero(keep[rows]) if sizes is None else sizes[rows] @ keep[rows])

    keep[exclude] = False
    candidates = kept()
    missing = {name: count for name, gap in gaps.items() if (count := kept(gap))}
    for gap in gaps.values():
        keep[gap] = False
    complete = kept()
    keep[weightless] = False
    weighted = kept()
    if absorbed and weighted:
        keep[_singletons(absorbed, keep, sizes)] = False
    used, counted = kept(), 0 if sizes is None else int(np.count_nonzero(keep))
    left_out = candidates - complete, complete - weighted, missing
    row_counts = RowCounts(used, *left_out, singletons=weighted - used, counted=counted)
    return None if keep.all() else keep, row_counts


def _singletons(absorbed: Sequence[Variable], keep: Mask, sizes: Ints | None) -> Ints:
    """Return the rows kept that are alone in an absorbed level, or are left so by those that go."""
    codes = [factor.factorized[0] for factor in absorbed]
    if sizes is None and keep.all():
        return drop_singletons(codes, None)
    rows = np.flatnonzero(keep)
    if sizes is not None:
        rows = np.repeat(rows, np.minimum(sizes[rows], 2))
    return rows[drop_singletons([some[rows] for some in codes], None)]


def describe_rows(positions: Ints, index: pd.Index) -> str:
    """Count some rows and give the first few labels."""
    labels = listing(index[positions[:5]].tolist()) + (", ..." if len(positions) > 5 else "")
    return f"{plural(len(positions), 'row')} (index {labels})"


def _not_finite(name: str, rows: Ints, index: pd.Index) -> DataError:
    remedy = "Correct those rows, or set them to NaN to leave them out."
    if "log" in name or "sqrt" in name:
        remedy = f"A logarithm needs values above 0, and a root values from 0. {remedy}"
    return DataError(f"{name} is not a finite number in {describe_rows(rows, index)}. {remedy}")


def _zero_weight_rows(weights: Variable, index: pd.Index) -> Ints:
    """Check the weights, and return the positions of those that are 0."""
    if weights.kind not in ("number", "boolean"):
        raise DataError(
            f"Weights must be numbers, and those in {weights.name} are not. Try pd.to_numeric."
        )
    values = weights.numbers
    if not len(weights.not_finite) and values.min(initial=1) > 0:
        return NOWHERE
    bad = np.flatnonzero((values < 0) | np.isinf(values))
    if len(bad):
        raise DataError(
            f"The values of {weights.name} are negative or infinite in "
            f"{describe_rows(bad, index)}. Correct them, or give weight 0 to leave a row out."
        )
    return np.flatnonzero(values == 0)


def weights_from_sigma(sigma: Variable, table: Dataset) -> Variable:
    """Return the weights 1 / σ², under the name of σ if that is a column."""
    if sigma.kind != "number":
        raise DataError(f"sigma= needs numbers, which {sigma.name} lacks. Try pd.to_numeric.")
    values = sigma.numbers
    if len(bad := np.flatnonzero((values < 1e-100) | (values > 1e100))):
        raise DataError(
            f"sigma= must be above 0 and finite, and is not in {describe_rows(bad, table.index)}. "
            "Correct those rows, or set them to NaN to leave them out."
        )
    return Variable(sigma.name if sigma.name in table else GIVEN_WEIGHTS, 1 / values**2)


def _checked_counts(counts: Variable, index: pd.Index) -> Ints:
    """Return the counts as integers. A row without one will be dropped, and counts as one row."""
    if counts.kind not in ("number", "boolean"):
        raise DataError(
            f"Counts must be numbers, and those in {counts.name} are not. Try pd.to_numeric."
        )
    values = np.nan_to_num(counts.numbers, nan=1, posinf=-1, neginf=-1)
    whole = np.rint(values)
    if len(bad := np.flatnonzero((values < 0) | (np.abs(values - whole) > 1e-7))):
        raise DataError(
            f"Counts must be whole numbers from 0 up, and those in {counts.name} are not in "
            f"{describe_rows(bad, index)}. For precision weights, pass weights=; for survey "
            'weights, pass weights= with cov_type="HC1".'
        )
    if whole.sum() > MOST_COUNTED:
        raise DataError(f"The counts in {counts.name} may add up to at most {MOST_COUNTED:.0e}.")
    return whole.astype(np.int64)
