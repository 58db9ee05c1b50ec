"""Analysis of variance of one model, term by term."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from formulareg.data.variable import NOWHERE
from formulareg.design.columns import Term
from formulareg.design.sample import Design
from formulareg.errors import check_choice, listing, warn
from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses import wald
from formulareg.inference.hypotheses.linear import independent_rows
from formulareg.linalg.arrays import Floats
from formulareg.linalg.blocks import Subterm

_TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}
_COLUMNS = pd.Index(["sum_sq", "mean_sq", "F", "pvalue", "partial_eta_sq"])


def anova(fit: Fit, typ: int | str) -> pd.DataFrame:
    """Tabulate each term's sum of squares and F test."""
    check_choice("typ", typ, _TYPES)
    terms = [term for term in fit.columns.terms if term.factors]
    tests = list((_sequential, _hierarchical, _type_three)[_TYPES[typ] - 1](fit, terms))
    names, ssr = [term.name for term in terms], fit.working.ssr
    warn_of_problems(names, tests)
    df = np.array([test.df for test in tests], dtype=int)
    sum_sq, f, pvalue = np.reshape([(t.sum_sq, t.statistic, t.pvalue) for t in tests], (-1, 3)).T
    tested = np.where(df > 0, sum_sq, np.nan)
    with np.errstate(invalid="ignore"):
        rows = np.column_stack([sum_sq, tested / df, f, pvalue, tested / (tested + ssr)])
    rows = np.vstack([rows, [ssr, fit.dispersion, np.nan, np.nan, np.nan]])
    table = pd.DataFrame(rows, pd.Index([*names, "Residual"]), _COLUMNS.view())
    table.insert(0, "df", np.append(df, fit.df_resid))
    return table


def warn_of_problems(names: list[str], tests: list[wald.Wald]) -> None:
    """Say which rows of a table have no F, and why."""
    by_problem: dict[str, list[str]] = {}
    for name, test in zip(names, tests, strict=True):
        if problem := test.problem if test.df else "it adds nothing that can be estimated":
            by_problem.setdefault(problem, []).append(name)
    for problem, affected in by_problem.items():
        warn(f"F is NaN for {listing(affected, quote=False)}: {problem}.")


def _sequential(fit: Fit, terms: list[Term]) -> Iterator[wald.Wald]:
    """Type I: each term after those before it, which is the order of the whitened estimates."""
    start = int(fit.columns.intercept)
    for term in terms:
        count = int(np.count_nonzero(fit.estimates.kept[term.columns]))
        directions = np.eye(count, fit.rank, start)
        yield wald.of_directions(
            fit.estimates, directions, fit.estimates.whitened()[start : start + count]
        )
        start += count


def _hierarchical(fit: Fit, terms: list[Term]) -> Iterator[wald.Wald]:
    """Type II: each term after all those that do not contain it."""
    interactions = [(set(term.factors), term.columns) for term in terms if term.factors[1:]]
    for term in terms:
        own = set(term.factors)
        higher = [columns for factors, columns in interactions if own < factors]
        yield wald.of_columns(fit.estimates, term.columns, np.concatenate([NOWHERE, *higher]))


def _type_three(fit: Fit, terms: list[Term]) -> Iterator[wald.Wald]:
    """Type III: each term after all others, with every cell counting equally."""
    partial = []
    for term, matrix in zip(terms, _type_three_equations(fit.design), strict=True):
        if matrix is None:
            yield wald.of_columns(fit.estimates, term.columns, NOWHERE)
        else:
            restrictions = fit.estimates.restrictions(fit.by_coefficient(matrix))
            test = wald.of_restrictions(fit.estimates, restrictions)
            partial += [term.name] if 0 < test.df < len(matrix) else []
            yield test
    if partial:
        warn(
            f"The type III test of {listing(partial, quote=False)} covers only the comparisons "
            "that can be estimated, since some cells are empty or aliased. Type II uses them all."
        )


Effect = frozenset[str]  # the categorical factors of a main effect or of an interaction


def _type_three_equations(design: Design) -> Iterator[Floats | None]:
    """Yield each term's equations, or None where they say that its own coefficients are 0.

    The coefficients give each cell of the factors an intercept, and a slope for each product of
    numeric variables. Each such table of cells splits into a grand mean, main effects and
    interactions. A term tests those of these effects that no earlier term contains.
    """
    by_numbers: dict[frozenset[str], list[Effect]] = {}
    splits = []
    for term in design.columns.terms:
        labels = frozenset(name for name in term.factors if design.factors[name].categorical)
        related = by_numbers.setdefault(frozenset(term.factors) - labels, [])
        splits.append((term, labels, related, len(related)))
        related.append(labels)
    for term, labels, related, place in splits:
        if term.factors:
            subsets = (c for k in range(len(labels) + 1) for c in combinations(sorted(labels), k))
            own = [e for e in map(frozenset, subsets) if not any(e <= f for f in related[:place])]
            shared = any(effect <= later for effect in own for later in related[place + 1 :])
            yield _equations(design, term, own) if shared else None


def _equations(design: Design, term: Term, effects: list[Effect]) -> Floats:
    columns = design.columns
    by_product: dict[frozenset[tuple[str, int]], list[Subterm]] = {}
    for subterm, product in zip(columns.subterms[1:-1], columns.products[1:-1], strict=True):
        by_product.setdefault(frozenset(product), []).append(subterm)
    own = np.unique(columns.layout.subterm_of[columns.working[term.columns]])
    blocks = []
    for numbers in dict.fromkeys(frozenset(columns.products[i]) for i in own):
        for effect in effects:
            count = np.prod([len(design.factors[name].levels) - 1 for name in effect], dtype=int)
            blocks.append(np.zeros((count, columns.layout.size)))
            for subterm in by_product[numbers]:
                blocks[-1][:, subterm.columns] = _contrasts(design, subterm, effect)
    matrix = np.concatenate(blocks)[:, columns.working]
    return np.asarray(matrix[independent_rows(matrix)])


def _contrasts(design: Design, subterm: Subterm, effect: Effect) -> Floats | float:
    """Difference a subterm's coding along an effect's factors, and average it along the others."""
    if subterm.coding is None:
        return 0.0 if effect else 1.0
    crossing = design.columns.crossings[subterm.factors][::-1]  # its first factor varies fastest
    if not effect <= set(crossing):
        return 0.0
    coded = subterm.coding.columns_at(np.arange(subterm.coding.cells))
    table = coded.reshape(-1, *(len(design.factors[name].levels) for name in crossing))
    for axis, name in enumerate(crossing, start=1):
        table = np.diff(table, axis=axis) if name in effect else table.mean(axis, keepdims=True)
    rows = table.reshape(len(coded), -1).T
    return np.where(np.abs(rows) > 1e-13 * np.abs(coded).max(axis=1), rows, 0.0)
