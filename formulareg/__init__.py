"""Linear models and chi-square tests on pandas data."""

from formulareg import datasets
from formulareg.association import (
    StratifiedResult,
    SymmetryResult,
    TrendResult,
    cmh_test,
    mcnemar,
    trend_test,
)
from formulareg.contingency import (
    FisherResult,
    IndependenceResult,
    chisq_independence,
    fisher_exact,
)
from formulareg.effect_sizes import chisq_power, odds_ratio, risk_ratio
from formulareg.errors import DataError, FormulaError, FormularegError, FormularegWarning
from formulareg.goodness_of_fit import GoodnessOfFitResult, chisq_gof, chisq_gof_sample
from formulareg.grouped import GroupedModels, ols_by
from formulareg.model.base import Model
from formulareg.model.comparison import anova, compare
from formulareg.model.degree import DegreeSelection, select_degree
from formulareg.model.linear import LinearModel, ols
from formulareg.model.regression_to_mean import RegressionToMean, regression_to_mean
from formulareg.render import Summary
from formulareg.reports.regression import TestResult

__all__ = [
    "DataError",
    "DegreeSelection",
    "FisherResult",
    "FormulaError",
    "FormularegError",
    "FormularegWarning",
    "GoodnessOfFitResult",
    "GroupedModels",
    "IndependenceResult",
    "LinearModel",
    "Model",
    "RegressionToMean",
    "StratifiedResult",
    "Summary",
    "SymmetryResult",
    "TestResult",
    "TrendResult",
    "anova",
    "chisq_gof",
    "chisq_gof_sample",
    "chisq_independence",
    "chisq_power",
    "cmh_test",
    "compare",
    "datasets",
    "fisher_exact",
    "mcnemar",
    "odds_ratio",
    "ols",
    "ols_by",
    "regression_to_mean",
    "risk_ratio",
    "select_degree",
    "trend_test",
]
