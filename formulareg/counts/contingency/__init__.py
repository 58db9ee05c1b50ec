"""Tests and effect sizes for two-way tables, each with its result and summary."""

from formulareg.counts.contingency.fisher import FisherResult, fisher_exact
from formulareg.counts.contingency.independence import IndependenceResult, chisq_independence
from formulareg.counts.contingency.paired import SymmetryResult, mcnemar
from formulareg.counts.contingency.ratios import odds_ratio, risk_ratio
from formulareg.counts.contingency.stratified import StratifiedResult, cmh_test
from formulareg.counts.contingency.trend import TrendResult, trend_test

__all__ = [
    "FisherResult",
    "IndependenceResult",
    "StratifiedResult",
    "SymmetryResult",
    "TrendResult",
    "chisq_independence",
    "cmh_test",
    "fisher_exact",
    "mcnemar",
    "odds_ratio",
    "risk_ratio",
    "trend_test",
]
