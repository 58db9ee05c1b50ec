"""A design, and some rows encoded by it, which it hands out in blocks."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulareg.data.dataset import Dataset
from formulareg.data.variable import NOWHERE, Kind, Variable
from formulareg.design.columns import RESPONSE, Columns
from formulareg.design.factor import Encoded, Factor
from formulareg.errors import DataError
from formulareg.formula.names import Namespace, portable
from formulareg.formula.parse import Formula
from formulareg.linalg.arrays import Codes, Floats, Ints, Mask, compacted
from formulareg.linalg.blocks import Block, RawRows

Array = TypeVar("Array", bound=NDArray[Any])

MOST_EXPANDED = 50_000_000


@dataclass(frozen=True, eq=False)
class Design:
    """All that is needed to turn rows into columns. It holds none of the rows.

    Attributes
    ----------
    prototypes
        Each data column that the formula reads, on either side, with none of its rows.
    constants
        What else the formula took from its caller.
    """

    formula: Formula
    response: Factor
    factors: dict[str, Factor]
    prototypes: dict[str, Variable]
    constants: dict[str, Any]
    columns: Columns

    @cached_property
    def variables(self) -> dict[str, Kind]:
        """The kind of each data column."""
        return {name: prototype.kind for name, prototype in self.prototypes.items()}

    def factor(self, key: str) -> Factor:
        """Return a predictor by its name, or the response by the key `RESPONSE`."""
        return self.response if key == RESPONSE else self.factors[key]

    def names_in(self, table: Dataset) -> Namespace:
        """Resolve the formula's names in other data, as they were resolved in the fit."""
        return Namespace(self.formula, table, self.constants, self.prototypes)

    def portable(self) -> "Design":
        """Return the design as it can be sent to another process."""
        return replace(self, constants=portable(self.constants))

    def inputs(self, factor: str) -> list[str]:
        """Return the data columns that one factor reads."""
        names = self.formula.factors[factor].names
        return [name.label for name in names if name.label in self.variables]

    @cached_property
    def rounding(self) -> Floats | float:
        """The relative error in each working column that comes of its being held in float32.

        It counts only where one factor alone reads the column, and multiplies no other number.
        Elsewhere, as in x + I(x**2), columns share their errors, which then hide nothing.
        """
        single = {name for name, column in self.prototypes.items() if column.is_single_precision}
        if not single:
            return 0.0
        products = self.columns.products
        multiplied = {name for product in products if len(product) > 1 for name, _ in product}
        readers = Counter(column for name in self.factors for column in self.inputs(name))
        rounded = {
            name
            for name, factor in self.factors.items()
            if factor.width == 1 and name not in multiplied
            if any(column in single and readers[column] == 1 for column in self.inputs(name))
        }
        by_subterm = np.array([bool(product) and product[0][0] in rounded for product in products])
        return np.asarray(2.0**-23 * by_subterm[self.columns.layout.subterm_of])

    @property
    def predictors(self) -> list[str]:
        """The data columns that the right side reads."""
        return list(dict.fromkeys(name for factor in self.factors for name in self.inputs(factor)))


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows encoded by a design. Arrays span all rows given, of which `positions` are used.

    Attributes
    ----------
    values
        Each factor's encoded values, and the response's where there is one.
    variables
        The data columns that the formula reads.
    extras
        Any further columns that options gave, by the option's name.
    excluded
        The positions of rows that the user asked to leave out.
    source
        The table that they came from. It is never stored.
    """

    design: Design
    all_index: pd.Index
    positions: Ints | None
    values: dict[str, Encoded]
    variables: dict[str, Variable]
    weights: Variable | None = None
    groups: tuple[Variable, ...] = ()
    absorbed: tuple[Variable, ...] = ()
    extras: dict[str, Variable] = field(default_factory=dict)
    excluded: Ints = field(default_factory=lambda: NOWHERE)
    source: Dataset | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.all_index if self.positions is None else self.positions)

    @cached_property
    def _index(self) -> pd.Index:
        return self.all_index if self.positions is None else self.all_index[self.positions]

    @property
    def index(self) -> pd.Index:
        """The labels of the rows used."""
        return self._index.view()

    def used(self, values: Array, rows: slice | Ints = slice(None)) -> Array:
        """Pick the rows used, or some of them, from a vector that spans all rows."""
        picked: Any
        if self.positions is None:
            picked = values[rows]
        elif isinstance(values, np.ndarray) and values.flags.c_contiguous:
            picked = values.take(self.positions[rows], axis=0)  # faster, but copies any with gaps
        else:
            picked = values[self.positions[rows]]
        return picked  # type: ignore[no-any-return]

    def positions_of(self, rows: Ints | Mask | None = None) -> Ints:
        """Return the positions among all rows of the rows used, or of some of them."""
        if self.positions is not None:
            return self.positions if rows is None else self.positions[rows]
        if rows is None:
            return np.arange(len(self.all_index))
        return np.flatnonzero(rows) if rows.dtype == bool else np.asarray(rows, dtype=np.intp)

    def using(self, rows: Ints | Mask) -> "Sample":
        """Return the sample with only some of its rows used, in their order. Nothing is copied."""
        return replace(self, positions=self.positions_of(rows))

    def spread_out(self, values: Floats) -> Floats:
        """Give values for the rows used, along the last axis, a NaN for each other row."""
        if self.positions is None:
            return values
        result = np.full((*values.shape[:-1], len(self.all_index)), np.nan)
        result[..., self.positions] = values
        return result

    def reordered(self, rows: Ints) -> "Sample":
        """Return the encoded values and weights of some of the rows used, for blocks to read."""
        positions = self.positions_of(rows)
        values = {name: array.take(positions, axis=-1) for name, array in self.values.items()}
        weights = None if self.weights is None else self.weights.take(positions)
        extras = {option: extra.take(positions) for option, extra in self.extras.items()}
        index = pd.RangeIndex(len(rows))
        return Sample(self.design, index, None, values, {}, weights, extras=extras)

    def subset(self, rows: Ints | None = None) -> "Sample":
        """Return a sample that holds only the rows used, or some of them, with all its columns."""
        rows = np.arange(len(self)) if rows is None else rows
        positions = self.positions_of(rows)
        return replace(
            self.reordered(rows),
            variables={name: one.take(positions) for name, one in self.variables.items()},
            groups=tuple(one.take(positions) for one in self.groups),
            absorbed=tuple(one.take(positions) for one in self.absorbed),
        )

    def expanded(self, purpose: str) -> "Sample":
        """Return the rows, each repeated as often as it is counted, or refuse `purpose` by name."""
        if (counts := self.counts()) is None:
            return self
        if counts.sum() > MOST_EXPANDED:
            raise DataError(
                f"{purpose} needs every row that the counts stand for, and can take at most "
                f"{MOST_EXPANDED:,}; here there are {counts.sum():,.0f}."
            )
        positions = np.repeat(self.positions_of(), counts.astype(np.intp))
        extras = {option: extra for option, extra in self.extras.items() if option != "counts"}
        return replace(self, positions=positions, extras=extras)

    def among_used(self, positions: Ints) -> Ints:
        """Return those of some positions among all rows that are used."""
        return (
            positions if self.positions is None else positions[np.isin(positions, self.positions)]
        )

    def factorized(self, variable: Variable) -> tuple[Codes, pd.Index]:
        """Return a variable's codes in the rows used, and the values that these rows have."""
        codes, values = variable.factorized
        if self.positions is None and not isinstance(variable.data, pd.Categorical):
            return codes, values
        codes, present = compacted(self.used(codes), len(values))
        return codes, values.take(present)

    def codes(self, variable: Variable) -> Codes:
        """Return just the codes of `factorized`."""
        return self.factorized(variable)[0]

    def response(self) -> Floats:
        """Return the response in the rows used."""
        return self.numbers(RESPONSE)

    def numbers(self, key: str, column: int = 0, rows: slice | Ints = slice(None)) -> Floats:
        """Return a column of a numeric factor as float64, in the rows used or in some of them."""
        return np.asarray(self.used(self.values[key][column], rows), dtype=float)

    @property
    def weights_name(self) -> str | None:
        """The name of the weights, if there are any."""
        return None if self.weights is None else self.weights.name

    def precisions(self, rows: slice | Ints = slice(None)) -> Floats | None:
        """Return the weight of one observation in each row used, if there are weights."""
        return None if self.weights is None else self.used(self.weights.numbers, rows)

    def counts(self, rows: slice | Ints = slice(None)) -> Floats | None:
        """Return how many identical observations each row used stands for, if there are counts."""
        counts = self.extras.get("counts")
        return None if counts is None else np.rint(self.used(counts.numbers, rows))

    def counts_or_ones(self) -> Floats:
        """Return how many observations each row used stands for."""
        return np.ones(len(self)) if (counts := self.counts()) is None else counts

    def row_weights(self, rows: slice | Ints = slice(None)) -> Floats | None:
        """Return the weight of each row used in a sum of squares: its precision times its count."""
        precisions, counts = self.precisions(rows), self.counts(rows)
        if precisions is None or counts is None:
            return counts if precisions is None else precisions
        return precisions * counts

    def row_weights_or_ones(self) -> Floats:
        """Return the `row_weights`, which are all 1 if there are no weights and no counts."""
        return np.ones(len(self)) if (weights := self.row_weights()) is None else weights

    @cached_property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The least and greatest value of each number or date that a numeric factor reads."""
        design, found = self.design, {}
        numeric = [key for key, factor in design.factors.items() if not factor.categorical]
        for name in dict.fromkeys(name for key in numeric for name in design.inputs(key)):
            variable = self.variables[name]
            if variable.kind in ("number", "date", "duration") and variable.data.ndim == 1:
                values = self.used(variable.numbers)
                found[name] = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        return found

    def table(self) -> Dataset:
        """Return the formula's data columns over all the rows given, as a table to read again."""
        return Dataset.of(self.variables, self.all_index)

    def frame(self) -> pd.DataFrame:
        """Return the formula's data columns in the rows used, leaving out any matrices."""
        columns = {
            name: self.used(variable.data)
            for name, variable in self.variables.items()
            if variable.data.ndim == 1
        }
        return pd.DataFrame(columns, index=self.index)

    def raw(self, rows: slice | Ints) -> RawRows:
        """Return the numbers and cell codes of some of the rows used."""
        columns, values = self.design.columns, self.values
        numbers: list[Floats | float] = []
        for product in columns.products:
            if not product or product[0][0] not in values:  # new rows have no response
                numbers.append(0.0 if product else 1.0)
                continue
            number = self.numbers(*product[0], rows)
            for name, k in product[1:]:
                number = number * self.numbers(name, k, rows)
            numbers.append(number)
        codes = []
        for crossing in columns.crossings:
            cells = self.used(values[crossing[-1]], rows).astype(np.intp)
            for name in crossing[-2::-1]:
                cells *= len(self.design.factors[name].levels)
                cells += self.used(values[name], rows)
            codes.append(cells)
        length = len(range(len(self))[rows] if isinstance(rows, slice) else rows)
        return RawRows(length, numbers, codes, self.row_weights(rows))

    def slices(self, most: int | None = None) -> Iterator[slice]:
        """Divide the rows used into blocks, of at `most` so many rows."""
        step = min(self.design.columns.layout.block_rows, most or len(self)) or 1
        return (slice(start, start + step) for start in range(0, len(self), step))

    def block(self, rows: slice | Ints, shift: Floats, *, exact: bool = False) -> Block:
        """Return the shifted working columns of some of the rows used."""
        return Block(self.design.columns.layout, self.raw(rows), shift, exact=exact)

    def blocks(
        self, shift: Floats, *, exact: bool = False, most: int | None = None
    ) -> Iterator[tuple[slice, Block]]:
        """Yield each block of shifted working columns, with its slice of the rows used."""
        for rows in self.slices(most):
            yield rows, self.block(rows, shift, exact=exact)

    def totals(
        self, shift: Floats, values: Floats, groups: Ints | None = None, only: Ints | None = None
    ) -> Floats:
        """Sum each working column (or `only` some) times `values`, with a column for each group."""
        size = self.design.columns.layout.size
        groups = np.zeros(len(self), dtype=np.intp) if groups is None else groups
        wanted = np.ones(size, dtype=bool) if only is None else np.isin(np.arange(size), only)
        totals = np.zeros((size, groups.max() + 1))
        for rows, block in self.blocks(shift):
            block.add_by_cluster(totals, groups[rows], values[rows], wanted)
        return totals

    def column_means(
        self, groups: Ints, weights: Floats, times: Floats | float = 1.0, only: Ints | None = None
    ) -> Floats:
        """Return each group's weighted mean of `times` the design's columns, or `only` some."""
        columns = self.design.columns
        working = None if only is None else columns.working[only]
        totals = self.totals(np.zeros(len(columns.subterms)), weights * times, groups, working)
        sizes = np.bincount(groups, weights) if groups.any() else weights.sum(keepdims=True)
        return np.asarray(totals[columns.working if working is None else working] / sizes).T

    def matrix(self) -> Floats:
        """Return the whole design matrix, in patsy's order."""
        columns = self.design.columns
        result = np.empty((len(columns.names), len(self)))
        for rows, block in self.blocks(np.zeros(len(columns.subterms))):
            result[:, rows] = block.columns()[columns.working]
        return result.T
