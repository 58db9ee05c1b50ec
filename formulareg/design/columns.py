"""Have patsy choose the coding and name the columns, and lay them out for the solver."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

from formulareg.design.factor import MOST_COLUMNS, Factor
from formulareg.errors import DataError, FormulaError, listing
from formulareg.formula.parse import Formula
from formulareg.formula.syntax import marked
from formulareg.linalg.arrays import Ints
from formulareg.linalg.blocks import Coding, Layout, Subterm

MOST_CROSSED_FACTORS = 8  # in one term; choosing their coding takes time that grows as 4**k
_MOST_CACHED_LEVELS = 100
Product = tuple[tuple[str, int], ...]  # the numeric factors' columns that a subterm multiplies
RESPONSE = "~"  # the response's key among the factors, which no expression can have


class Term(NamedTuple):
    """A term, and the positions of its columns in patsy's order."""

    name: str
    factors: tuple[str, ...]
    columns: Ints


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of a design.

    Attributes
    ----------
    names
        In patsy's order, which is the one that users see.
    terms
        In R's order, by degree and then as written, which is the one that is fitted.
    working
        Each column's position among the working columns.
    subterms, products
        The working columns, and the numeric columns whose product is each subterm's variable.
    crossings
        For each array of cell codes, the categorical factors that are crossed in it.
    baselines
        For each factor whose dummies leave out a level, that level.
    """

    names: tuple[str, ...]
    terms: tuple[Term, ...]
    working: Ints
    subterms: tuple[Subterm, ...]
    products: tuple[Product, ...]
    crossings: tuple[tuple[str, ...], ...]
    baselines: dict[str, Any] = field(default_factory=dict)

    @property
    def intercept(self) -> bool:
        """Whether the formula has an intercept."""
        return bool(self.terms) and not self.terms[0].factors

    @cached_property
    def layout(self) -> Layout:
        """The layout of this design's blocks."""
        return Layout(self.subterms, intercept=self.intercept)

    @property
    def index(self) -> pd.Index:
        """The names, as an index."""
        return as_index(self.names)


def as_index(names: tuple[str, ...]) -> pd.Index:
    """Return names as a new index, so that renaming it changes no other."""
    return _shared_index(names).view()


@lru_cache(maxsize=256)
def _shared_index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def build_columns(
    formula: Formula, factors: Mapping[str, Factor], contrasts: Mapping[str, Any]
) -> Columns:
    """Build the columns for these factors, with the `contrasts` given to ``C()``."""
    # Levels such as 1, 1.0 and True are equal, but are named differently, so their types count.
    levels = [level for factor in factors.values() for level in factor.levels]
    types = tuple(map(type, levels))
    is_simple = len(levels) <= _MOST_CACHED_LEVELS and set(types) <= {str, int, bool}
    if is_simple and all(contrast is None for contrast in contrasts.values()):
        return _cached_columns(formula, tuple((f.width, f.levels) for f in factors.values()), types)
    return _columns(formula, factors, contrasts)


@lru_cache(maxsize=256)
def _cached_columns(
    formula: Formula, shapes: tuple[tuple[int, tuple[Any, ...]], ...], _: tuple[type, ...]
) -> Columns:
    """Build the columns for each factor's width and levels, which are all that they depend on."""
    factors = {
        name: Factor(name, "label" if levels else "number", {}, width, levels)
        for name, (width, levels) in zip(formula.factors, shapes, strict=True)
    }
    return _columns(formula, factors, {})


def _columns(
    formula: Formula, factors: Mapping[str, Factor], contrasts: Mapping[str, Any]
) -> Columns:
    _check_size(formula, factors)
    placeholders = {
        name: patsy.builtins.C([], contrasts.get(name), factor.levels)
        if factor.categorical
        else np.zeros((1, factor.width))
        for name, factor in factors.items()
    }
    lookups = {name: patsy.LookupFactor(name) for name in factors}
    terms = {names: patsy.Term([lookups[name] for name in names]) for names in formula.terms}
    try:
        (info,) = patsy.design_matrix_builders(
            [list(terms.values())], lambda: iter([placeholders]), patsy.EvalEnvironment([])
        )
    except MemoryError:
        raise
    except Exception as error:
        raise _bad_contrast(formula, factors, contrasts, error) from None
    if len(info.column_names) > MOST_COLUMNS:
        raise _too_wide(formula, len(info.column_names))

    builder = _SubtermBuilder(factors, contrasts, len(info.column_names))
    fitted_order = []
    for names in sorted(formula.terms, key=len):
        term = terms[names]
        span = info.term_slices[term]
        fitted_order.append(Term(term.name(), names, np.arange(span.start, span.stop)))
        start = span.start
        for coded in info.term_codings[term]:
            builder.add(coded, start)
            start += coded.num_columns
    return builder.finish(tuple(info.column_names), tuple(fitted_order))


class _SubtermBuilder:
    """Turns each of patsy's `SubtermInfo` into a `Subterm` for each of its numeric columns."""

    def __init__(
        self, factors: Mapping[str, Factor], contrasts: Mapping[str, Any], width: int
    ) -> None:
        self.factors, self.contrasts = factors, contrasts
        self.working = np.zeros(width, dtype=np.intp)
        self.constant = np.zeros(1, dtype=np.intp)
        self.subterms = [Subterm(self.constant, numeric=False)]
        self.products: list[Product] = [()]
        self.crossings: list[tuple[str, ...]] = []
        self.baselines: dict[str, Any] = {}
        self.size = 1

    def add(self, coded: Any, start: int) -> None:
        if not coded.factors:
            return  # the intercept is the constant, which is always there
        codings = {
            factor.name(): self._coding(self.factors[factor.name()], contrast.matrix)
            for factor, contrast in coded.contrast_matrices.items()
        }
        widths = {
            factor.name(): len(coded.contrast_matrices[factor].column_suffixes)
            if factor.name() in codings
            else self.factors[factor.name()].width
            for factor in coded.factors
        }
        # In patsy the first factor varies fastest. Sorting lets a:b and b:a:x share their cells.
        crossed, numeric = tuple(sorted(codings)), [name for name in widths if name not in codings]
        places = np.arange(start, start + coded.num_columns).reshape([*widths.values()], order="F")
        named = {name: getattr(self.contrasts.get(name), "reference", None) for name in codings}
        for name, baseline in named.items() if set(named.values()) - {None} else ():
            if (order := _baseline_last(self.factors[name], codings[name], baseline)) is not None:
                codings[name] = Coding(len(order), marked=order)
                places = places.take(order, axis=list(widths).index(name))
        places = places.transpose([list(widths).index(name) for name in (*numeric, *crossed)])
        coding, cells = None, -1
        if crossed:
            coding = reduce(Coding.crossed, (codings[name] for name in crossed))
            if crossed not in self.crossings:
                self.crossings.append(crossed)
            cells = self.crossings.index(crossed)
        lower_order = self._lower_order(cells, coding) if numeric else None
        for choice in itertools.product(*(range(widths[name]) for name in numeric)):
            in_patsy = places[choice].ravel(order="F")
            self.working[in_patsy] = columns = np.arange(self.size, self.size + len(in_patsy))
            self.size += len(columns)
            self.subterms.append(Subterm(columns, lower_order, bool(numeric), cells, coding))
            self.products.append(tuple(zip(numeric, choice, strict=True)))

    def _coding(self, factor: Factor, matrix: Any) -> Coding:
        if len(matrix) != len(factor.levels) or not matrix.size:
            raise DataError(
                f"The contrast of {factor.name} has {len(matrix)} rows, but the fitted rows have "
                f"{len(factor.levels)} levels ({listing(factor.levels)}). Give one row for each."
            )
        if not np.isfinite(matrix).all():
            raise DataError(f"The contrast of {factor.name} overflows. Choose another one.")
        coding = Coding.from_matrix(matrix)
        if coding.marked is not None and len(coding.marked) < coding.cells:
            baseline = np.count_nonzero(coding.marked == np.arange(len(coding.marked)))
            self.baselines[factor.name] = factor.levels[baseline]
        return coding

    def _lower_order(self, cells: int, coding: Coding | None) -> Ints | None:
        if coding is None:
            return self.constant
        for subterm in self.subterms:
            alone = subterm.factors == cells and not subterm.numeric
            if alone and subterm.coding and coding.same_as(subterm.coding):
                return subterm.columns
        return None

    def finish(self, names: tuple[str, ...], terms: tuple[Term, ...]) -> Columns:
        subterms = (*self.subterms, Subterm(np.array([self.size]), self.constant))
        products = (*self.products, ((RESPONSE, 0),))
        return Columns(
            names, terms, self.working, subterms, products, tuple(self.crossings), self.baselines
        )


def _baseline_last(factor: Factor, coding: Coding, baseline: Any) -> Ints | None:
    """Order the dummies of all levels so that, if one is aliased, it is the baseline's."""
    if coding.marked is None or len(coding.marked) < coding.cells:
        return None
    position = factor.levels.index(baseline) if baseline in factor.levels else baseline or 0
    return np.append(np.delete(coding.marked, position), coding.marked[position])


def _check_size(formula: Formula, factors: Mapping[str, Factor]) -> None:
    fewest = 0
    for term in formula.terms:
        members = [factors[name] for name in term]
        fewest += math.prod(len(f.levels) - 1 if f.categorical else f.width for f in members)
        if sum(factor.categorical for factor in members) > MOST_CROSSED_FACTORS:
            advice = f"A term may cross at most {MOST_CROSSED_FACTORS} categorical factors."
            raise marked(formula.text, None, f"{advice} Combine them into one column first.")
        # Every cell of a term is spanned by it or by the terms before it.
        cells = math.prod(len(f.levels) if f.categorical else f.width for f in members)
        if max(fewest, cells) > MOST_COLUMNS:
            raise _too_wide(formula, max(fewest, cells))


def _too_wide(formula: Formula, width: int) -> FormulaError:
    advice = (
        f"The design needs at least {width:,} columns, and the limit is {MOST_COLUMNS:,}. Drop "
        "interactions, or move factors with many levels to absorb=."
    )
    return marked(formula.text, None, advice)


def _bad_contrast(
    formula: Formula, factors: Mapping[str, Factor], contrasts: Mapping[str, Any], error: Exception
) -> FormulaError:
    names = [name for name, contrast in contrasts.items() if contrast is not None]
    cause = getattr(error, "message", None) or str(error) or "two columns would share a name"
    if len(names) != 1:
        return marked(formula.text, None, f"The factors cannot be coded: {cause}.")
    advice = (
        f"This contrast cannot be applied: {cause}. The fitted rows have levels "
        f"{listing(factors[names[0]].levels)}; to choose the baseline, write "
        f"C(..., Treatment({factors[names[0]].levels[-1]!r}))."
    )
    return formula.error(formula.factors[names[0]], advice)
