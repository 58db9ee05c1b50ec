"""Build a design from the rows that are to be fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from formulareg.data.dataset import MOST_LISTED, Dataset, crossing
from formulareg.data.text_checks import warn_of_lookalikes
from formulareg.data.total_row import check_total_row
from formulareg.data.variable import NOWHERE, Variable
from formulareg.design.columns import RESPONSE, build_columns
from formulareg.design.factor import (
    Factor,
    check_levels,
    describe,
    describe_outcomes,
    describe_response,
    encode,
)
from formulareg.design.new_rows import check_countable
from formulareg.design.rows import (
    Evaluated,
    RowCounts,
    describe_rows,
    evaluate_rows,
    weights_from_sigma,
)
from formulareg.design.sample import Design, Sample
from formulareg.errors import DataError, listing, warn
from formulareg.formula.evaluation import Binding, Result
from formulareg.formula.learning import Learned
from formulareg.formula.names import Namespace, Reference
from formulareg.formula.parse import read_formula
from formulareg.linalg.arrays import Ints

MOST_SPELLINGS = 1000  # more labels are IDs, in which case may well matter


@dataclass(frozen=True, eq=False)
class Roles:
    """The columns that have a part beside the formula, as the user gave them.

    `extras` holds any further ones, such as ``counts`` or ``offset``, by the name of their option.
    Those that are None are left out. A response that `is_binary` may be labels, of which `event` is
    coded 1.
    """

    weights: Any = None
    groups: Any = None
    absorb: Any = None
    by: Any = None
    extras: dict[str, Any] = field(default_factory=dict)
    is_binary: bool = False
    event: Any = None

    def __post_init__(self) -> None:
        for option in [option for option, given in self.extras.items() if given is None]:
            del self.extras[option]
        # In a refit, the weights are a Variable that was made from sigma.
        if "sigma" in self.extras and not isinstance(self.weights, Variable | None):
            raise DataError("Pass sigma= or weights=, not both: sigma gives the weights, 1 / σ².")

    def column_names(self) -> list[str]:
        """Return those that were given by name."""
        names: list[str] = []
        for given in (self.weights, self.groups, self.absorb, self.by, *self.extras.values()):
            several = given[:MOST_LISTED] if isinstance(given, list | tuple) else [given]
            for one in several:
                name = vars(one)["key"] if isinstance(one, pd.Grouper) else one
                names += {name, *crossing(name)} if isinstance(name, str) else ()
        return names


class Reading:
    """A formula evaluated on one table: all of the data, or one partition of it."""

    def __init__(
        self,
        names: Namespace,
        roles: Roles,
        learned: Mapping[str, Learned] | None = None,
        *,
        exclude: Ints = NOWHERE,
        with_options: bool = True,
        partition: bool = False,
    ) -> None:
        formula, table = names.formula, names.table
        self.names, self.roles, self.exclude = names, roles, exclude
        self.weights = table.weights(roles.weights)
        self.groups = table.variables(roles.groups, "groups")
        self.absorbed = table.variables(roles.absorb, "absorb")
        extras = dict(roles.extras)
        if (sigma := extras.get("sigma")) is not None and isinstance(sigma, Real):
            extras["sigma"] = np.full(len(table.index), float(sigma))
        self.extras = {key: table.variable(given, key) for key, given in extras.items()}
        if sigma is not None:
            self.weights = weights_from_sigma(self.extras["sigma"], table)
        self.bindings = [Binding(e, names) for e in (formula.response, *formula.factors.values())]
        self._check_covered()
        self.rows: Evaluated = evaluate_rows(
            self.bindings,
            table.index,
            learned=learned,
            weights=self.weights,
            counts=self.extras.get("counts"),
            trials=self.extras.get("trials"),
            with_options=with_options,
            partition=partition,
            extras=(*self.groups, *table.variables(roles.by, "by"), *self.extras.values()),
            absorbed=self.absorbed,
            exclude=exclude,
        )
        if sigma is not None:
            counted = replace(self.rows.row_counts, with_sigma=self.rows.row_counts.used)
            self.rows = self.rows._replace(row_counts=counted)

    def _check_covered(self) -> None:
        """Refuse a Series that has no label for some row that is otherwise complete."""
        table = self.names.table
        for option, rows in table.uncovered.items():
            gaps = [v.missing for binding in self.bindings for v in binding.required]
            if len(lacking := np.setdiff1d(rows, np.concatenate([NOWHERE, *gaps]))):
                raise DataError(
                    f"{option}= is matched to the data by index, but has no label for "
                    f"{describe_rows(lacking, table.index)}. To leave those out, pass its "
                    ".reindex(data.index)."
                )

    def factors(self) -> dict[str, Factor]:
        """Describe the response and each predictor, from these rows alone."""
        formula, rows = self.names.formula, self.rows
        name = formula.response.name
        given = name, rows.results[name], rows.learned[name]
        is_coded = rows.results[name].variable.kind == "label" or rows.results[name].categorical
        if "trials" in self.extras and (is_coded or rows.results[name].variable.kind == "boolean"):
            raise DataError(
                f"With trials=, the response is a number of successes, but {name} is one outcome. "
                "If each row stands for several with that outcome, pass counts= instead."
            )
        if self.roles.is_binary and (is_coded or self.roles.event is not None):
            response = describe_outcomes(*given, rows.keep, self.roles.event)
        else:
            response = describe_response(*given)
        return {
            RESPONSE: response,
            **{
                n: describe(n, rows.results[n], rows.learned[n], rows.keep) for n in formula.factors
            },
        }

    def sample(self, design: Design) -> Sample:
        """Encode the rows by a design."""
        rows, table = self.rows, self.names.table
        values = {
            key: encode(factor, rows.results[factor.name].variable, rows.keep)
            for key, factor in {RESPONSE: design.response, **design.factors}.items()
        }
        if design.response.levels:
            values[RESPONSE] = values[RESPONSE][None]  # the codes of two outcomes are numbers
        positions = None if rows.keep is None else np.flatnonzero(rows.keep)
        roles = self.weights, self.groups, self.absorbed, self.extras, self.exclude
        return Sample(design, table.index, positions, values, self.names.variables, *roles, table)


def make_design(
    names: Namespace, factors: Mapping[str, Factor], results: Mapping[str, Result], rows: int
) -> Design:
    """Check the factors' levels, and build the design."""
    formula = names.formula
    predictors = {name: factors[name] for name in formula.factors}
    contrasts = {}
    for name, factor in predictors.items():
        if factor.categorical:
            check_levels(name, results[name], factor.levels, rows)
            _check_baseline(factor, results[name])
            contrasts[name] = results[name].contrast
    prototypes = {name: variable.without_rows() for name, variable in names.variables.items()}
    columns = build_columns(formula, predictors, contrasts)
    return Design(formula, factors[RESPONSE], predictors, prototypes, names.constants, columns)


def _check_baseline(factor: Factor, result: Result) -> None:
    """Refuse a whole-number baseline that is no level, unless it can only be a position."""
    baseline = getattr(result.contrast, "reference", getattr(result.contrast, "omit", None))
    if not isinstance(baseline, Integral) or baseline in factor.levels:
        return
    if isinstance(result.contrast, Reference) or any(
        isinstance(level, Real) or str(level) == str(baseline) for level in factor.levels
    ):
        raise DataError(
            f"The baseline of {factor.name} is in none of the rows that are fitted. Choose one of "
            f"{listing(factor.levels)}."
        )


def check_idle_terms(names: Namespace) -> None:
    """Refuse to subtract a name that stands for nothing; warn if it is just not in the model."""
    formula = names.formula
    for expression in formula.idle:
        Binding(expression, Namespace(formula, names.table, names.scope))
        if not formula.dot:
            warn(
                f"'- {expression.name}' removes a term that the model does not have. For a "
                f"difference, write I(... - {expression.name})."
            )


def prepare(
    text: str,
    data: Any,
    roles: Roles,
    *,
    missing: str = "drop",
    scope: Mapping[str, Any] | None = None,
) -> tuple[Sample, RowCounts]:
    """Read a formula and in-memory data. `scope` is by default the caller's variables."""
    table = Dataset(data if isinstance(text, str) else {}, copied=roles.by is not None)
    names = Namespace(read_formula(text, table.names, roles.column_names()), table, scope)
    check_idle_terms(names)
    return read_rows(names, roles, missing)


def read_rows(names: Namespace, roles: Roles, missing: str) -> tuple[Sample, RowCounts]:
    """Read the user's rows for a parsed formula, and check them for likely mistakes."""
    table = names.table
    sample, row_counts = from_reading(Reading(names, roles), missing)
    check_total_row(table, list(sample.variables.values()), sample.positions)
    for factor in (*sample.groups, *sample.absorbed, *table.variables(roles.by, "by")):
        if factor.kind == "label" and len(factor.factorized[1]) <= MOST_SPELLINGS:
            warn_of_lookalikes(factor.name, sample.factorized(factor)[1].tolist())
    if "counts" in sample.extras:
        check_countable(sample)
    table.keep_unread_columns()
    return sample, row_counts


def from_reading(
    reading: Reading,
    missing: str = "drop",
    *,
    count: int | None = None,
    whole: Design | None = None,
) -> tuple[Sample, RowCounts]:
    """Learn a design from one reading, and encode its rows.

    `count` is the number of rows that these stand for, if they are only examples. `whole` is the
    design of more rows, from which a factor with one level borrows another, to be aliased.
    """
    rows, names = reading.rows, reading.names
    rows.row_counts.check(missing)
    factors = reading.factors()
    for name, known in whole.factors.items() if whole else ():
        if len(own := factors[name].levels) == 1:
            spare = next(level for level in known.levels if level not in own)
            factors[name] = replace(factors[name], levels=(*own, spare))
    design = make_design(names, factors, rows.results, count or rows.row_counts.used)
    return reading.sample(design), rows.row_counts


def prepare_subset(
    sample: Sample, exclude: Ints, whole: Design | None = None
) -> tuple[Sample, RowCounts]:
    """Prepare a sample's rows anew, without those at some positions among all of them."""
    groups, absorbed = list(sample.groups) or None, list(sample.absorbed) or None
    roles = Roles(sample.weights, groups, absorbed, extras=sample.extras)
    if outcomes := sample.design.response.levels:
        roles = replace(roles, is_binary=True, event=outcomes[1])
    names = sample.design.names_in(sample.table())
    reading = Reading(names, roles, exclude=np.append(exclude, sample.excluded))
    subset, row_counts = from_reading(reading, whole=whole)
    return replace(subset, source=sample.source), row_counts


def with_groups(sample: Sample, groups: Any, option: str = "groups") -> Sample:
    """Return the same rows with other clusters, or other columns for an `option` like them."""
    # A model that was loaded from a file has only the columns that it used.
    known = *sample.extras.values(), *sample.variables.values(), *sample.absorbed, *sample.groups
    table = sample.source or Dataset.of({v.name: v for v in known}, sample.all_index)
    is_flat = isinstance(groups, np.ndarray) and groups.shape == (len(sample),)
    if is_flat and sample.positions is not None:  # it has a label for each row that was used
        groups = groups[np.searchsorted(sample.positions[1:], range(len(table.index)), "right")]
    found = table.variables(groups, option)
    for group in found:
        if len(lacking := sample.among_used(group.missing)):
            raise DataError(
                f"{group.name} is missing in {describe_rows(lacking, sample.all_index)} of those "
                f"fitted. Pass {option}= to ols(), which leaves such rows out."
            )
    # The rows that lack one of the earlier clusters must stay out of any later fit.
    earlier = {f"clusters {group.name}": group for group in sample.groups if len(group.missing)}
    return replace(sample, groups=found, extras=sample.extras | earlier)
