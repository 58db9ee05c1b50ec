"""With no start, nls equals R from a good one. R differentiates numerically, to about 7 digits."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import formulareg as fr

R = json.loads(Path(__file__).with_name("reference.json").read_text())
DATA = fr.datasets.load("puromycin").eval("w = 1 / sqrt(conc)")
CASES = {
    "plain": ("rate ~ v * conc / (k + conc)", None),
    "weighted": ("rate ~ v * conc / (k + conc)", "w"),
    "by_state": ("rate ~ v[state] * conc / (k + conc)", None),
    "both_by_state": ("rate ~ v[state] * conc / (k[state] + conc)", None),
    "logged": ("log(rate) ~ a - b * exp(-k * sqrt(conc))", None),
}


def fit(name, **options):
    formula, weights = CASES[name]
    return fr.nls(formula, DATA, weights=weights, **options)


@pytest.mark.parametrize("name", CASES)
def test_a_fit(name):
    model, expected = fit(name), R["fits"][name]
    assert_allclose(
        model.tidy()[["estimate", "se", "statistic"]], np.array(expected["table"])[:, :3], 1e-6
    )
    assert_allclose(model.pvalues, np.array(expected["table"])[:, 3], 1e-5)
    assert_allclose(
        [model.ssr, model.aic + 2, model.llf], [expected[k] for k in ("ssr", "aic", "llf")]
    )
    assert_allclose(model.resid, expected["resid"], atol=1e-5)
    assert_allclose(model.conf_int(method="profile"), expected["profile"], 1e-6)
    assert_allclose(model.fit(cov_type="HC0").bse, expected["hc0"], 1e-6)


def test_clusters():
    assert_allclose(fit("plain", cov_type="CR1", groups="conc").bse, R["clustered"], 1e-6)


def test_nested_curves():
    row = fr.anova(fit("by_state"), fit("plain")).iloc[1]
    assert_allclose([row.F, row.pvalue], list(R["anova"].values()))


def test_the_delta_method():
    ratio = fit("by_state").delta("v[treated] / v[untreated]").iloc[0]
    assert_allclose([ratio.estimate, ratio.se], R["ratio"], 1e-6)
    model = fit("plain")
    band = model.predict_interval({"conc": [0.4]}, "confidence").iloc[0]
    assert_allclose([band.fit, band.se], R["curve"], 1e-6)
    new = model.predict_interval({"conc": [0.4]}).iloc[0]
    assert_allclose(new.se, np.hypot(R["curve"][1], model.sigma), 1e-6)


def test_a_bound():
    with pytest.warns(fr.FormularegWarning, match="k is at its lower bound, 0.08"):
        model = fit("plain", bounds={"k": (0.08, None)})
    assert_allclose(model.tidy()[["estimate", "se"]], R["bounded"], 1e-6)
    assert model.params["k"] == model.conf_int(method="profile").lower["k"] == 0.08
