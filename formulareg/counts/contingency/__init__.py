"""Tests and effect sizes for two-way tables, each with its result and summary."""

from formulareg.counts.contingency.all_pairs import cramers_v
from formulareg.counts.contingency.association import kappa, ordinal_association
from formulareg.counts.contingency.fisher import FisherResult, fisher_exact
from formulareg.counts.contingency.independence import chisq_independence
from formulareg.counts.contingency.independence_result import IndependenceResult
from formulareg.counts.contingency.paired import SymmetryResult, mcnemar
from formulareg.counts.contingency.ratios import odds_ratio, risk_difference, risk_ratio
from formulareg.counts.contingency.stratified import HomogeneityResult, StratifiedResult, cmh_test
from formulareg.counts.contingency.survey import SurveyResult
from formulareg.counts.contingency.trend import TrendResult, trend_test

__all__ = [
    "FisherResult",
    "HomogeneityResult",
    "IndependenceResult",
    "StratifiedResult",
    "SurveyResult",
    "SymmetryResult",
    "TrendResult",
    "chisq_independence",
    "cmh_test",
    "cramers_v",
    "fisher_exact",
    "kappa",
    "mcnemar",
    "odds_ratio",
    "ordinal_association",
    "risk_difference",
    "risk_ratio",
    "trend_test",
]
