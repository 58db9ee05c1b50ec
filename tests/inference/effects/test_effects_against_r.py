"""Means, contrasts and effects, against emmeans, multcomp, marginaleffects and car."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import formulareg as fr

R = json.loads(Path(__file__).with_name("reference.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore:Some columns are combinations")


@cache
def wages():
    data = fr.datasets.load("wages")
    job = data.sector + " " + data.occupation.where(data.sector == "other", data.region)
    return data.assign(member=(data.union == "yes") * 1, band=(data.age // 10).clip(0, 5), job=job)


@cache
def ols(formula, **options):
    return fr.ols(formula, wages(), **options)


@cache
def glm(formula, **options):
    return fr.glm(formula, wages(), **options)


PLAIN = "wage ~ occupation * sex + sector + union + education"
LOGGED, ROOTED = "log10(wage) ~ sector * sex + age", "sqrt(wage) ~ sector + age"
BANDED, NESTED = "wage ~ C(band) * sex + education", "wage ~ sector / job + sex + age"
CURVED = "wage ~ sector * (age + I(age**2)) + member * education"
STATED = {"a": {"management": 1, "technical": 1, "worker": -2}, "b": [1, 1, 0, 0, 0, 0]}


def logit():
    return glm("member ~ sector + sex * age + log(wage)", family="binomial")


def probit():
    return glm("member ~ sector + sex * age", family="binomial", link="probit")


def rates():
    with pytest.warns(fr.FormularegWarning, match="dispers"):
        return glm.__wrapped__(
            "experience ~ sector * sex + education", family="poisson", offset=np.log(wages().age)
        )


MEANS = {
    "proportional": lambda: ols(PLAIN).emmeans("sex", weights="proportional"),
    "proportional_weighted": lambda: ols(
        "wage ~ sex + sector * union + education", weights="age"
    ).emmeans("sex", weights="proportional"),
    "proportional_at": lambda: ols(PLAIN).emmeans(
        "sex", "union", {"sector": ["manufacturing", "other"]}, weights="proportional"
    ),
    "reverse": lambda: ols(PLAIN).pairwise("occupation", reverse=True),
    "control_holm": lambda: ols(PLAIN).pairwise("occupation", ref="worker", adjust="holm"),
    "medians": lambda: ols(LOGGED).emmeans("sector", back_transform="median"),
    "ratios": lambda: ols(LOGGED).pairwise("sector", "sex", back_transform="median"),
    "squares": lambda: ols(ROOTED).emmeans("sector", back_transform="median"),
    "square_differences": lambda: ols(ROOTED).pairwise("sector", back_transform="median"),
    "poly": lambda: ols(BANDED).contrast("band", "poly", by="sex"),
    "consecutive": lambda: ols(BANDED).contrast("band", "consecutive", adjust="BH"),
    "stated": lambda: ols(PLAIN).contrast("occupation", STATED),
    "nested": lambda: ols(NESTED).emmeans("sector"),
    "nested_over": lambda: ols(NESTED).emmeans("sex"),
    "nested_pairs": lambda: ols(NESTED).pairwise("job", by="sector"),
    "trends": lambda: ols("wage ~ sector * age").slopes("age", by="sector", pairwise=True),
    "shares": lambda: logit().emmeans("sector"),
    "odds_ratios": lambda: logit().pairwise("sector"),
    "log_odds": lambda: logit().pairwise("sector", scale="link"),
    "probit_differences": lambda: probit().pairwise("sector"),
    "counts": lambda: rates().emmeans("sector"),
    "rates": lambda: rates().emmeans("sector", offset=0),
    "rate_ratios": lambda: rates().pairwise("sex", by="sector"),
}
EFFECTS = {  # R's rows are in the order of the alphabet
    "effects": lambda: ols(CURVED).slopes().sort_index(),
    "effects_by": lambda: (
        ols(CURVED, cov_type="HC2").slopes("sector", by="member").sort_index(level="member")
    ),
    "peak": lambda: ols("wage ~ age + I(age**2)").delta("-age / (2 * I(age**2))"),
    "logit_effects": lambda: logit().slopes().sort_index(),
    "probit_effects": lambda: probit().slopes("age", by="sex"),
}


@pytest.mark.parametrize("case", MEANS)
def test_means_and_contrasts(case):
    found, expected = MEANS[case](), np.array(R[case], dtype=float)
    assert_allclose(found[["estimate", "se"]], expected[:, :2], rtol=1e-7)
    # R finds the studentised range to fewer digits, and its quantiles to only four.
    assert_allclose(found["pvalue"], expected[:, 2], rtol=1e-5, atol=1e-9)
    assert_allclose(found[["lower", "upper"]], expected[:, 3:], rtol=1e-5)


@pytest.mark.parametrize("case", EFFECTS)
def test_average_effects(case):
    found, expected = EFFECTS[case](), np.array(R[case])
    assert_allclose(found["estimate"], expected[:, 0], rtol=1e-6)
    assert_allclose(found["se"], expected[:, 1], rtol=1e-4)  # R's are from finite differences


@pytest.mark.parametrize(
    ("case", "cov_type"), [("control", "nonrobust"), ("control_robust", "HC3")]
)
def test_dunnett(case, cov_type):
    found = ols(PLAIN, cov_type=cov_type).pairwise("occupation", ref="worker")
    assert_allclose(found[["estimate", "se"]], np.array(R[case])[:, :2], rtol=1e-8)
    assert_allclose(found["pvalue"], np.array(R[case])[:, 2], rtol=0, atol=3e-5)


def test_letters():
    def sets(groups):
        return {frozenset(i for i, g in enumerate(groups) if c in g) for c in "".join(groups)}

    found = ols("wage ~ occupation + education").emmeans("occupation", letters=True)
    assert sets(found["group"]) == sets(R["letters"])
    assert found["group"][found["estimate"].idxmin()] == "a"
