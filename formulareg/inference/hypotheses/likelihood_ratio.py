"""Analysis of deviance: likelihood-ratio tests of a model's terms, and between nested models.

A robust covariance gives up the likelihood, so the same hypotheses then get Wald tests.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd

from formulareg.errors import DataError, FormularegError, check_choice, listing
from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.inference.hypotheses import nested, wald
from formulareg.inference.hypotheses.anova import warn_of_problems
from formulareg.inference.hypotheses.linear import table_facts
from formulareg.inference.hypotheses.terms import (
    TYPE_NOTES,
    TermHypothesis,
    read_type,
    term_hypotheses,
    tested_terms,
    two_valued,
)
from formulareg.render import ResultFrame, result_frame

_WALD = "With a robust covariance these are Wald tests: χ² is F times df, and has F's p-value."


def analysis_of_deviance(fit: GeneralizedFit, typ: object, test: str) -> ResultFrame:
    """Tabulate a test of each term."""
    typ = read_type(typ)
    check_choice("test", test, ("LR", "F"))
    if test == "F" and fit.known_dispersion is not None:
        raise FormularegError(
            'test="F" is for a family whose dispersion is estimated. Leave it out.'
        )
    names = [term.name for term in tested_terms(fit)]
    hypotheses = term_hypotheses(fit, typ, two_valued(fit) if typ == 3 else {})
    notes = [TYPE_NOTES[typ]]
    if fit.covariance.meat is None:
        tests = list(_likelihood_ratios(fit, hypotheses, test))
        notes += _notes(fit, test)
    else:
        tests = [one.wald_test(fit.estimates) for one in hypotheses]
        notes.append(_WALD)
        if fit.is_separated:
            notes.append("Only what has a finite estimate is tested.")
    notes += warn_of_problems(names, tests, "The test")
    table = pd.DataFrame(_columns(tests), pd.Index(names))
    title = f"Analysis of deviance, type {'I' * typ}"
    return result_frame(table, title, notes=notes, facts=table_facts(fit), statistic="χ²")


def _likelihood_ratios(
    fit: GeneralizedFit, hypotheses: Iterator[TermHypothesis], test: str
) -> Iterator[wald.JointTest]:
    @cache
    def without(columns: frozenset[int]) -> tuple[float, int]:
        return _rise(fit, TermHypothesis(np.array(sorted(columns)))) if columns else (0.0, 0)

    for one in hypotheses:
        given = frozenset(one.given.tolist())
        dropped = given.union(one.columns.tolist())
        rise, df = without(dropped) if one.equations is None else _rise(fit, one)
        yield _test(fit, rise - without(given)[0], df - without(given)[1], test)


def _rise(fit: GeneralizedFit, hypothesis: TermHypothesis) -> tuple[float, int]:
    """Return what a hypothesis adds to the deviance, and its degrees of freedom."""
    estimate, whitened, cosines = hypothesis.restrictions(fit.submodels.estimates)
    estimable = wald.estimable_combinations(cosines)
    return fit.submodels.rise(estimable @ whitened, estimable @ estimate), len(estimable)


def _test(largest: GeneralizedFit, rise: float, df: int, test: str = "LR") -> wald.JointTest:
    """Test a rise in the deviance. As in every `JointTest`, the statistic is χ² / df."""
    if math.isnan(rise):
        return wald.JointTest(rise, df, problem="the model without it could not be fitted")
    if not df or largest.is_exact:
        return wald.JointTest(rise, df, problem="the fit is exact")
    statistic = max(rise, 0) / largest.dispersion / df
    df_denominator = largest.informative_df if test == "F" else math.inf
    return wald.JointTest(rise, df, statistic, wald.f_pvalue(statistic, df, df_denominator))


def _columns(tests: list[wald.JointTest]) -> dict[str, list[float]]:
    return {
        "statistic": [test.statistic * test.df for test in tests],
        "df": [test.df for test in tests],
        "pvalue": [test.pvalue for test in tests],
    }


def _notes(fit: GeneralizedFit, test: str) -> list[str]:
    if fit.specification.method == "firth":
        return ["These are penalised likelihood-ratio tests."]
    if fit.known_dispersion is not None:
        return ["These are likelihood-ratio tests."]
    scaled = "χ² is the rise in the deviance, over the dispersion."
    if test == "F":
        return [f"{scaled} p is that of F = χ² / df, on {fit.informative_df:,} residual df."]
    return [f'{scaled} With few residual df, prefer the model\'s anova(test="F").']


def nested_deviances(given: Sequence[Fit]) -> ResultFrame:
    """Test each model against the next smaller."""
    fits = sorted(_alike(given), key=lambda fit: fit.parameters)
    largest, names = fits[-1], list(map(nested.name_of, fits))
    nested.check_covariances(fits)
    for small, large in pairwise(fits):
        _check_nested(small, large)
    if largest.covariance.meat is not None:
        if any(fit.separation for fit in fits):
            raise DataError("Under separation there are no Wald tests. Drop the robust cov_type.")
        tests, notes = nested.robust_tests(fits), [_WALD]
    else:
        tests = [
            _test(largest, _gain(small, large, largest), large.parameters - small.parameters)
            for small, large in pairwise(fits)
        ]
        notes = _notes(largest, "LR")
        if largest.specification.family_name == "negative_binomial":
            notes.append("Each model has its own θ, so χ² is not the difference of the deviances.")
    notes = ["Each model is tested against the one above.", *notes]
    notes += warn_of_problems(names[1:], tests, "The test")
    columns = {
        "df_resid": [fit.df_resid for fit in fits],
        "deviance": [fit.measures.deviance for fit in fits],
        **{name: [math.nan, *values] for name, values in _columns(tests).items()},
    }
    return result_frame(
        pd.DataFrame(columns, index=names),
        "Tests of nested models",
        notes=notes,
        statistic="χ²",
        headings={"df_resid": "residual df"},
    )


def _alike(given: Sequence[Fit]) -> list[GeneralizedFit]:
    fits = [fit for fit in given if isinstance(fit, GeneralizedFit)]
    specifications = [fit.specification for fit in fits]
    kinds = {(one.family_name, one.link_name, one.method) for one in specifications}
    if len(kinds) > 1 or len(fits) < len(given):
        titles = listing(list(dict.fromkeys(fit.title for fit in given)), quote=False)
        raise FormularegError(
            f"Nested models must have one family, link and method, and these do not ({titles}). "
            "Compare their AIC instead, as compare() does."
        )
    return fits


def _check_nested(small: GeneralizedFit, large: GeneralizedFit) -> None:
    """Check that both have the same rows, and that the larger can give any η of the smaller."""
    order = nested.row_order(small, large)
    ours, theirs = small.rows(nested.PURPOSE), large.rows(nested.PURPOSE)
    names = nested.name_of(small), nested.name_of(large)
    if not np.allclose(small.observed(ours)[order], large.observed(theirs)):
        raise DataError(f"{names[0]!r} and {names[1]!r} have different trials. Give both the same.")
    if not large.submodels.can_fit(small.submodels.random_predictor()[order]):
        raise FormularegError(
            f"{names[0]!r} is not nested in {names[1]!r}, or has another offset, so no test "
            "applies. Compare their AIC instead, as compare() does."
        )


def _gain(small: GeneralizedFit, large: GeneralizedFit, largest: GeneralizedFit) -> float:
    """Return twice the gain in the log-likelihood, times any dispersion."""
    if largest.specification.family_name == "negative_binomial":  # each model has its own θ
        return 2 * (large.log_likelihood - small.log_likelihood)
    if largest.specification.method == "firth":  # all must have the penalty of the largest
        return _penalised_rise(small, largest) - _penalised_rise(large, largest)
    return small.measures.deviance - large.measures.deviance


def _penalised_rise(fit: GeneralizedFit, largest: GeneralizedFit) -> float:
    if fit is largest:
        return 0.0
    added = nested.added_columns(fit, largest)
    if added is None or fit.specification.columns != largest.specification.columns:
        raise FormularegError(
            'With method="firth", write the larger model as the smaller one plus further terms, '
            "or call its anova()."
        )
    return _rise(largest, TermHypothesis(added))[0]
