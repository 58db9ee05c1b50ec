"""The hypothesis by which each type of analysis of variance, or of deviance, tests each term."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from formulareg.data.variable import NOWHERE
from formulareg.design.columns import Term
from formulareg.design.sample import Design, Sample
from formulareg.errors import FormularegError, check_choice
from formulareg.fitting.estimates import Estimates, Restrictions
from formulareg.fitting.fit import Fit
from formulareg.fitting.source import Detached
from formulareg.inference.hypotheses import wald
from formulareg.inference.hypotheses.linear import independent_rows
from formulareg.linalg.arrays import Floats, Ints
from formulareg.linalg.blocks import Subterm

_TYPES: dict[object, int] = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}
TYPE_NOTES = {
    1: "Each term is tested after those above it.",
    2: "Each term is tested after all that do not contain it.",
    3: "Each term is tested after all others, with every cell counting equally.",
}

Effect = frozenset[str]  # the factors of a main effect or of an interaction
TwoValues = dict[str, Floats]  # the numbers that count as factors, with their values


class TermHypothesis(NamedTuple):
    """That some columns' coefficients are 0, in the model that lacks the `given` ones.

    If there are `equations`, they are tested instead.
    """

    columns: Ints
    given: Ints = NOWHERE
    equations: Floats | None = None

    def restrictions(self, estimates: Estimates) -> Restrictions:
        """Return the restrictions that it makes, after those that are `given`."""
        if self.equations is None:
            return estimates.exclusions(self.given, self.columns)
        return estimates.restrictions(self.equations)

    def wald_test(self, estimates: Estimates) -> wald.JointTest:
        """Test it by the estimates' covariance."""
        return wald.of_restrictions(estimates, self.restrictions(estimates), len(self.given))


def read_type(typ: object) -> int:
    """Return the type of an analysis of variance as 1, 2 or 3."""
    if hasattr(typ, "params"):
        raise FormularegError("To compare models, write fr.anova(smaller, larger).")
    check_choice("typ", typ, _TYPES)
    return _TYPES[typ]


def tested_terms(fit: Fit) -> list[Term]:
    """Return the terms but the intercept."""
    return [term for term in fit.columns.terms if term.factors]


def term_hypotheses(fit: Fit, typ: int, two_values: TwoValues) -> Iterator[TermHypothesis]:
    """Yield the hypothesis of each of the `tested_terms`. Only type III needs the `two_values`."""
    terms = tested_terms(fit)
    if typ == 3:
        for term, matrix in zip(terms, _type_three_equations(fit.design, two_values), strict=True):
            equations = None if matrix is None else fit.by_coefficient(matrix)
            yield TermHypothesis(term.columns, NOWHERE, equations)
        return
    interactions = [(set(term.factors), term.columns) for term in terms if term.factors[1:]]
    for place, term in enumerate(terms):
        if typ == 1:
            absent = [later.columns for later in terms[place + 1 :]]
        else:
            own = set(term.factors)
            absent = [columns for factors, columns in interactions if own < factors]
        yield TermHypothesis(term.columns, np.concatenate([NOWHERE, *absent]))


def interacting_numbers(fit: Fit) -> list[str]:
    """Return the numeric factors that are in some interaction."""
    keys = (key for term in fit.columns.terms if term.factors[1:] for key in term.factors)
    return [key for key in dict.fromkeys(keys) if not fit.design.factors[key].categorical]


def two_valued(fit: Fit) -> TwoValues:
    """Return the two values of each number in an interaction that has only two, such as 0 and 1."""
    keys = [key for key in interacting_numbers(fit) if fit.design.factors[key].width == 1]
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


def _type_three_equations(design: Design, two_values: TwoValues) -> Iterator[Floats | None]:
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
