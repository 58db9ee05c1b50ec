"""Real data, against lm, car, sandwich, lmtest and emmeans as recorded by reference.R."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import formulareg as fr

CASES = json.loads(Path(__file__).with_name("reference.json").read_text())
# Aliased columns and empty cells are among the cases. Their warnings have tests of their own.
pytestmark = pytest.mark.filterwarnings("ignore::formulareg.FormularegWarning")


def having(key):
    return pytest.mark.parametrize("name", [name for name, case in CASES.items() if key in case])


@cache
def fitted(name, cov_type="nonrobust", **options):
    case = CASES[name]
    data = fr.datasets.load(case["data"])
    formula = case["formula"].replace("^", "**")
    return fr.ols(formula, data, weights=case.get("weights"), cov_type=cov_type, **options)


def rows_used(name):
    return fr.datasets.load(CASES[name]["data"]).loc[fitted(name).resid.index]


def as_in_r(label):
    label = re.sub(r"\[T\.|[\[\] ]", "", label).replace("**", "^")
    return frozenset(label.replace("(Intercept)", "Intercept").split(":"))


def close(ours, theirs, rtol=1e-8, atol=0):
    assert_allclose(np.asarray(ours, dtype=float), np.array(theirs, dtype=float), rtol, atol)


def close_by_label(ours, theirs, **tolerance):
    positions = {as_in_r(label): i for i, label in enumerate(ours.index)}
    assert len(ours) == len(theirs)
    close(ours.iloc[[positions[as_in_r(k)] for k in theirs]], list(theirs.values()), **tolerance)


@having("params")
def test_coefficients_and_overall_f(name):
    model, case = fitted(name), CASES[name]
    close_by_label(model.params, case["params"])
    close_by_label(model.bse, case["bse"])
    close(model.fvalue, case["fvalue"])


@pytest.mark.parametrize(
    ("name", "kind"), [(name, kind) for name, case in CASES.items() for kind in case["variances"]]
)
def test_robust_covariances(name, kind):
    if kind.endswith("way"):
        groups = CASES[name]["groups"][: 1 if kind == "one_way" else 2]
        model = fitted(name, "CR1", groups=tuple(groups))
    else:
        model = fitted(name, kind, maxlags=3 if kind == "HAC" else None)
    covariance = model.cov_params()
    variances = covariance.apply(lambda column: column[column.name]).drop(model.aliased)
    expected = CASES[name]["variances"][kind]
    if (name, kind) == ("panel", "two_way"):  # R gives numbers for the clusters' own dummies
        expected = {
            k: np.nan if "firm" in k or "Intercept" in k else v for k, v in expected.items()
        }
    close_by_label(variances, expected)


@having("type1")
@pytest.mark.parametrize("typ", [1, 2, 3])
def test_anova(name, typ):
    table = fitted(name).anova(typ).iloc[:-1]
    expected = {term: row for term, row in CASES[name][f"type{typ}"].items() if row[0]}
    close_by_label(table.query("df > 0")[["df", "sum_sq", "F", "pvalue"]], expected)
    assert table.query("df == 0")["F"].isna().all()


@having("robust_type2")
def test_robust_f_tests(name):
    model, case = fitted(name, "HC3"), CASES[name]
    close(model.fvalue, case["robust_fvalue"])
    for typ in (2, 3):
        table = model.anova(typ).iloc[:-1]
        close_by_label(table[["df", "F", "pvalue"]], case[f"robust_type{typ}"])


@having("nested")
def test_nested_models(name):
    case = CASES[name]
    smaller = fr.ols(case["smaller"], rows_used(name), weights=case.get("weights"))
    close(fr.anova(smaller, fitted(name)).iloc[1], case["nested"])
    if "robust_nested" in case:
        close(fr.anova(smaller, fitted(name, "HC3"))["F"].iloc[1], case["robust_nested"])


@having("influence")
def test_influence(name):
    model, case = fitted(name), CASES[name]
    table = model.influence()
    close(table.iloc[case["rows"], :5], case["influence"])
    close(table["outlier_pvalue"].min(), case["outlier"])
    changes = model.dfbetas().drop(columns=model.aliased).iloc[case["rows"]]
    close_by_label(changes.T, case["dfbetas"], atol=1e-12)
    close(model.press, case["press"])


@having("gvif")
def test_vif(name):
    close_by_label(fitted(name).vif()["gvif"], CASES[name]["gvif"])


@having("prediction")
@pytest.mark.parametrize("kind", ["confidence", "prediction"])
def test_intervals(name, kind):
    case, model = CASES[name], fitted(name)
    ends = ["fit", "lower", "upper"]
    new = rows_used(name).iloc[case["rows"]]
    close(model.predict_interval(new, kind=kind, alpha=0.1)[ends], case[kind])
    close(model.predict_interval(kind=kind, alpha=0.1)[ends].iloc[case["rows"]], case[kind])


def close_estimates(ours, theirs, *, tukey=False):
    labels = ["|".join(label) if isinstance(label, tuple) else label for label in ours.index]
    ours = ours.set_axis(labels).loc[np.atleast_1d(theirs["labels"])]
    assert len(ours) == len(labels)
    close(ours["estimate"], theirs["estimate"])
    close(ours["se"], theirs["se"])
    # R finds Tukey's tail areas to about 1e-8, and their quantiles to about 1e-4.
    close(ours["pvalue"], theirs["pvalue"], atol=1e-8 if tukey else 0)
    for end in ("lower", "upper"):
        margin = np.array(theirs[end], dtype=float) - np.array(theirs["estimate"], dtype=float)
        close(ours[end] - ours["estimate"], margin, rtol=1e-5 if tukey else 1e-8)


@having("emmeans")
def test_adjusted_means(name):
    case = CASES[name]
    for cov_type, key in [("nonrobust", "emmeans"), ("HC3", "robust_emmeans")]:
        close_estimates(
            fitted(name, cov_type).emmeans(case["factor"], by=case.get("by")), case[key]
        )


@having("pairwise")
def test_pairwise(name):
    case = CASES[name]
    for adjust, expected in case["pairwise"].items():
        table = fitted(name).pairwise(case["factor"], by=case.get("by"), adjust=adjust)
        close_estimates(table, expected, tukey=adjust == "tukey")


@having("diagnostics")
def test_diagnostics(name):
    table, expected = fitted(name).diagnostics(), CASES[name]["diagnostics"]
    assert list(table.index) == list(expected)
    close(table.drop("shapiro"), [row for test, row in expected.items() if test != "shapiro"])
    # scipy's normal scores have 7 digits, which a tiny p-value magnifies.
    close(table.loc["shapiro", "statistic"], expected["shapiro"][0])
    close(table.loc["shapiro", "pvalue"], expected["shapiro"][2], rtol=1e-5)
