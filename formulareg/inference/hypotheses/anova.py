"""Analysis of variance of one model, term by term."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from formulareg.data.variable import NOWHERE
from formulareg.design.columns import Term
from formulareg.design.sample import Design, Sample
from formulareg.errors import FormularegError, check_choice, listing, warn
from formulareg.fitting.fit import Fit
from formulareg.fitting.source import Detached
from formulareg.inference.hypotheses import wald
from formulareg.inference.hypotheses.linear import independent_rows, table_facts
from formulareg.linalg.arrays import Floats
from formulareg.linalg.blocks import Subterm
from formulareg.render import ResultFrame, result_frame

_TYPES: dict[object, int] = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}
TYPE_NOTES = {
    1: "Each term is tested after those above it.",
    2: "Each term is tested after all that do not contain it.",
    3: "Each term is tested after all others, with every cell counting equally.",
}
HEADINGS = {"sum_sq": "sum of squares", "mean_sq": "mean square", "partial_eta_sq": "partial η²"}
_COLUMNS = pd.Index(["sum_sq", "mean_sq", "F", "pvalue", "partial_eta_sq"])


Effect = frozenset[str]  # the factors of a main effect or of an interaction
TwoValues = dict[str, Floats]  # the numbers that count as factors, with their values


def read_type(typ: object) -> int:
    """Return the type of an analysis of variance as 1, 2 or 3."""
    if hasattr(typ, "params"):
        raise FormularegError("To compare models, write fr.anova(smaller, larger).")
    check_choice("typ", typ, _TYPES)
    return _TYPES[typ]


def anova(fit: Fit, typ: int | str) -> ResultFrame:
    """Tabulate each term's sum of squares and F test."""
    typ = read_type(typ)
    two_values = two_valued(fit) if typ == 3 else {}
    terms = [term for term in fit.columns.terms if term.factors]
    of_type = (_sequential, _hierarchical, partial(_type_three, two_values))[typ - 1]
    tests = list(of_type(fit, terms))
    names, ssr = [term.name for term in terms], fit.working.ssr
    problems = warn_of_problems(names, tests)
    df = np.array([test.df for test in tests], dtype=int)
    sum_sq, f, pvalue = np.reshape([(t.sum_sq, t.statistic, t.pvalue) for t in tests], (-1, 3)).T
    tested = np.where(df > 0, sum_sq, np.nan)
    with np.errstate(invalid="ignore"):
        rows = np.column_stack([sum_sq, tested / df, f, pvalue, tested / (tested + ssr)])
    rows = np.vstack([rows, [ssr, fit.dispersion, np.nan, np.nan, np.nan]])
    table = pd.DataFrame(rows, pd.Index([*names, "Residual"]), _COLUMNS.view())
    table.insert(0, "df", np.append(df, fit.df_resid))
    notes = [TYPE_NOTES[typ], *problems]
    if fit.has_sigma:
        notes.append("sigma= fixes the residual mean square at 1, so each sum of squares is a χ².")
    if two_values:
        notes.append(
            f"With only two values, these count as factors: {listing(two_values, quote=False)}."
        )
    if typ == 3 and (others := [key for key in _interacting_numbers(fit) if key not in two_values]):
        notes.append(f"Lower terms are tested where these are 0: {listing(others, quote=False)}.")
    if fit.resists_outliers:
        table = table[["df", "F", "pvalue"]].iloc[:-1]
        notes.append(f"F and p are Wald tests, on {fit.df_resid:,} residual df.")
    elif not wald.is_classical(fit.estimates):
        notes.append(
            "F and p are Wald tests; the sums of squares take no account of the covariance."
        )
    title = f"Analysis of variance, type {'I' * typ}"
    return result_frame(table, title, notes=notes, facts=table_facts(fit), headings=HEADINGS)


def warn_of_problems(names: list[str], tests: list[wald.Wald], statistic: str = "F") -> list[str]:
    """Warn of the rows of a table that have no statistic, and return the same words as notes."""
    by_problem: dict[str, list[str]] = {}
    for name, test in zip(names, tests, strict=True):
        if problem := test.problem if test.df else "it adds nothing that can be estimated":
            by_problem.setdefault(problem, []).append(name)
    notes = [
        f"{statistic} is NaN for {listing(rows, quote=False)}: {why}."
        for why, rows in by_problem.items()
    ]
    for note in notes:
        warn(note)
    return notes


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


def _type_three(two_values: TwoValues, fit: Fit, terms: list[Term]) -> Iterator[wald.Wald]:
    """Type III: each term after all others, with every cell counting equally."""
    incomplete = []
    for term, matrix in zip(terms, type_three_equations(fit.design, two_values), strict=True):
        if matrix is None:
            yield wald.of_columns(fit.estimates, term.columns, NOWHERE)
        else:
            restrictions = fit.estimates.restrictions(fit.by_coefficient(matrix))
            test = wald.of_restrictions(fit.estimates, restrictions)
            incomplete += [term.name] if 0 < test.df < len(matrix) else []
            yield test
    if incomplete:
        warn(
            f"The type III test of {listing(incomplete, quote=False)} covers only the comparisons "
            "that can be estimated, since some cells are empty or aliased. Type II uses them all."
        )


def _interacting_numbers(fit: Fit) -> list[str]:
    keys = (key for term in fit.columns.terms if term.factors[1:] for key in term.factors)
    return [key for key in dict.fromkeys(keys) if not fit.design.factors[key].categorical]


def two_valued(fit: Fit) -> TwoValues:
    """Return the two values of each number in an interaction that has only two, such as 0 and 1."""
    keys = [key for key in _interacting_numbers(fit) if fit.design.factors[key].width == 1]
    if not keys or isinstance(fit.source, Detached):
        return {}
    found = fit.source.reduce(partial(_extremes, keys), np.hstack)
    distinct = dict(zip(keys, map(np.unique, found), strict=True))
    return {key: values for key, values in distinct.items() if len(values) == 2}


def _extremes(keys: list[str], sample: Sample) -> Floats:
    """Return each number's least and greatest values, and one between them if there is any."""
    found = []
    for values in map(sample.numbers, keys):
        least, most = values.min(), values.max()
        found.append([least, most, values[np.argmax((least < values) & (values < most))]])
    return np.array(found)


def type_three_equations(design: Design, two_values: TwoValues) -> Iterator[Floats | None]:
    """Yield each term's equations, or None where they say that its own coefficients are 0.

    The coefficients give each cell of the factors an intercept, and a slope for each product of
    numeric variables. Each such table of cells splits into a grand mean, main effects and
    interactions. A term tests those of these effects that no earlier term contains.
    """
    by_numbers: dict[frozenset[str], list[Effect]] = {}
    splits = []
    for term in design.columns.terms:
        labels = frozenset(
            name for name in term.factors if design.factors[name].categorical or name in two_values
        )
        related = by_numbers.setdefault(frozenset(term.factors) - labels, [])
        splits.append((term, labels, related, len(related)))
        related.append(labels)
    for term, labels, related, place in splits:
        if term.factors:
            subsets = (c for k in range(len(labels) + 1) for c in combinations(sorted(labels), k))
            own = [e for e in map(frozenset, subsets) if not any(e <= f for f in related[:place])]
            shared = any(effect <= later for effect in own for later in related[place + 1 :])
            yield _equations(design, term, own, two_values) if shared else None


def _equations(design: Design, term: Term, effects: list[Effect], two_values: TwoValues) -> Floats:
    columns = design.columns
    slopes = [
        frozenset(n for n in product if n[0] not in two_values) for product in columns.products
    ]
    own = np.unique(columns.layout.subterm_of[columns.working[term.columns]])
    blocks = []
    for slope in dict.fromkeys(slopes[i] for i in own):
        alike = [i for i in range(1, len(slopes) - 1) if slopes[i] == slope]
        for effect in effects:
            labelled = effect.difference(two_values)
            count = math.prod(len(design.factors[name].levels) - 1 for name in labelled)
            blocks.append(np.zeros((count, columns.layout.size)))
            for i in alike:
                # Like a factor, a number with two values is differenced or else averaged.
                pairs = {
                    name: two_values[name] for name, _ in columns.products[i] if name in two_values
                }
                if effect - labelled <= pairs.keys():
                    weight = math.prod(
                        np.ptp(v) if n in effect else v.mean() for n, v in pairs.items()
                    )
                    subterm = columns.subterms[i]
                    blocks[-1][:, subterm.columns] = weight * _contrasts(design, subterm, labelled)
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
