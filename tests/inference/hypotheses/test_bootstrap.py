import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr


@pytest.fixture(scope="module")
def firms():
    return fr.datasets.load("grunfeld")


def by_refitting(design, response, clusters, null):
    """Test the first column's coefficient, by fitting every pattern of signs."""
    signs = np.array(list(itertools.product([1, -1], repeat=clusters.shape[1])))
    others, restricted = design[:, 1:], response - null * design[:, 0]
    residuals = restricted - others @ np.linalg.lstsq(others, restricted, rcond=None)[0]
    draws = (response - residuals)[:, None] + residuals[:, None] * (clusters @ signs.T)
    inverse = np.linalg.pinv(design)
    scores = clusters.T * inverse[0] @ (draws - design @ (inverse @ draws))
    sizes = np.abs(inverse[0] @ draws - null) / np.linalg.norm(scores, axis=0)
    return np.mean(sizes >= sizes[0] * (1 - 1e-9))


@pytest.mark.parametrize("absorb", [[], ["firm", "year"]])
@pytest.mark.parametrize("weights", [None, "value"])
def test_equals_refitting_every_draw(firms, absorb, weights):
    options = {"absorb": absorb or None, "weights": weights, "cov_type": "CR1", "groups": "firm"}
    found = fr.ols("invest ~ capital + value", firms, **options).bootstrap_test("capital = 0.2")
    dummies = [pd.get_dummies(firms[name]) for name in absorb]
    design = np.column_stack([firms[["capital", "value"]], np.ones(len(firms)), *dummies])
    roots = np.sqrt(firms[weights].to_numpy()) if weights else np.ones(len(firms))
    problem = (
        design * roots[:, None],
        firms.invest.to_numpy() * roots,
        np.eye(11)[firms.firm.factorize()[0]],
    )
    assert found.pvalue.item() == by_refitting(*problem, 0.2)
    for end, outward in ((found.lower.item(), -1e-5), (found.upper.item(), 1e-5)):
        assert by_refitting(*problem, end + outward) <= 0.05 < by_refitting(*problem, end - outward)


def test_random_draws_depend_on_the_seed_and_not_on_the_order_of_rows(firms):
    def test(frame, **options):
        model = fr.ols("invest ~ capital", frame, cov_type="cluster", groups="firm")
        return model.bootstrap_test("capital = 0.3", **options)

    assert_allclose(test(firms, draws=1999), test(firms[::-1], draws=1999), rtol=1e-6)
    pvalues = [test(firms, draws=1999, seed=seed).pvalue.item() for seed in (0, 1)]
    assert pvalues[0] != pvalues[1]
    assert_allclose(pvalues, test(firms).pvalue.item(), atol=0.04)
    assert "Webb" in test(firms.head(120)).notes[0]


def test_refusals(firms):
    model = fr.ols("invest ~ capital", firms)
    for other in (model, model.fit(groups=["firm", "year"])):
        with pytest.raises(fr.FormularegError, match="one way of clustering"):
            other.bootstrap_test("capital")
    with pytest.raises(fr.FormularegError, match="draws must be"):
        model.fit(groups="firm").bootstrap_test("capital", draws=5)
