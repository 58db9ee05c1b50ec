import numpy as np
import pytest
from numpy.testing import assert_allclose

import formulareg as fr

CASES = "stars hbk coleman stack origin location breaks bad weighted levels".split()


@pytest.mark.parametrize("method", ["mm", "huber"])
@pytest.mark.parametrize("name", CASES)
def test_equals_lmrob_and_rlm(reference, frames, name, method):
    case = reference["fits"][name]
    model = fr.rlm(case["formula"], frames[case["data"]], method=method, weights=case["weights"])
    expected = case[method]
    se = np.sqrt(np.diag(expected["cov"]))
    assert_allclose(model.params, expected["params"], rtol=1e-8)
    assert_allclose(model.sigma, expected["sigma"], rtol=1e-8)
    assert_allclose(model.robustness_weights, expected["weights"], atol=1e-8)
    assert_allclose(model.bse, se, rtol=1e-8)
    assert_allclose(
        (model.cov_params().to_numpy() - expected["cov"]) / np.outer(se, se), 0, atol=1e-8
    )


def test_follows_the_main_sequence_and_names_the_giants(frames):
    stars = frames["stars"].set_axis(range(1, 48))
    model = fr.rlm("light ~ temperature", stars)
    assert model.params["temperature"] > 2 > 0 > fr.ols("light ~ temperature", stars).params.iloc[1]
    assert "index 11, 20, 30, 34." in model.summary().notes[0]
