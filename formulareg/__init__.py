"""Regression, curve fitting and chi-square tests on pandas data."""

from importlib import import_module
from typing import TYPE_CHECKING

from formulareg import datasets
from formulareg.errors import DataError, FormulaError, FormularegError, FormularegWarning
from formulareg.grouped import GroupedModels, ols_by
from formulareg.inference.equation.written import Equation
from formulareg.model.base import Model
from formulareg.model.comparison import anova, compare
from formulareg.model.degree import DegreeSelection, select_degree
from formulareg.model.generalized import glm, logit, poisson, probit
from formulareg.model.generalized_result import GeneralizedLinearModel
from formulareg.model.linear import LinearModel, ols
from formulareg.model.nonlinear import NonlinearModel, nls
from formulareg.model.regression_to_mean import RegressionToMean, regression_to_mean
from formulareg.model.robust import RobustLinearModel, rlm
from formulareg.render import ResultFrame, Summary
from formulareg.reports.generalized import LackOfFitResult
from formulareg.reports.known_errors import ChiSquareResult
from formulareg.reports.regression import TestResult

if TYPE_CHECKING:
    from formulareg.counts.contingency import (
        FisherResult,
        HomogeneityResult,
        IndependenceResult,
        StratifiedResult,
        SurveyResult,
        SymmetryResult,
        TrendResult,
        chisq_independence,
        cmh_test,
        cramers_v,
        fisher_exact,
        kappa,
        mcnemar,
        odds_ratio,
        ordinal_association,
        risk_difference,
        risk_ratio,
        trend_test,
    )
    from formulareg.counts.goodness_of_fit import GoodnessOfFitResult, chisq_gof, chisq_gof_sample
    from formulareg.counts.power import chisq_power
else:

    def __getattr__(name: str) -> object:
        """Import the tests of counts on first use, so that other programs start sooner."""
        for part in ("contingency", "goodness_of_fit", "power") if name in __all__ else ():
            if found := getattr(import_module(f"formulareg.counts.{part}"), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module 'formulareg' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "ChiSquareResult",
    "DataError",
    "DegreeSelection",
    "Equation",
    "FisherResult",
    "FormulaError",
    "FormularegError",
    "FormularegWarning",
    "GeneralizedLinearModel",
    "GoodnessOfFitResult",
    "GroupedModels",
    "HomogeneityResult",
    "IndependenceResult",
    "LackOfFitResult",
    "LinearModel",
    "Model",
    "NonlinearModel",
    "RegressionToMean",
    "ResultFrame",
    "RobustLinearModel",
    "StratifiedResult",
    "Summary",
    "SurveyResult",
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
    "cramers_v",
    "datasets",
    "fisher_exact",
    "glm",
    "kappa",
    "logit",
    "mcnemar",
    "nls",
    "odds_ratio",
    "ols",
    "ols_by",
    "ordinal_association",
    "poisson",
    "probit",
    "regression_to_mean",
    "risk_difference",
    "risk_ratio",
    "rlm",
    "select_degree",
    "trend_test",
]
