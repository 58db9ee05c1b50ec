import pickle

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import formulareg as fr


def test_regression_to_the_mean():
    data = fr.datasets.load("galton").rename(columns={"child": "grown up"})
    data.loc[:9, "father"] = np.nan
    chosen = data.father < 66
    found = fr.regression_to_mean(data, "father", "grown up", selected=chosen[::-1])
    used = data.assign(after=data["grown up"], chosen=chosen * 1).dropna()
    peer, picked = smf.ols("after ~ father + chosen", used).fit(), used[used.chosen == 1]
    assert found.correlation == pytest.approx(used.father.corr(used.after))
    assert found.observed_change == pytest.approx((picked.after - picked.father).mean())
    untreated = peer.predict(picked.assign(chosen=0))
    assert found.expected_change == pytest.approx((untreated - picked.father).mean())
    assert_allclose(
        [found.effect, found.pvalue, *found.conf_int(0.1)],
        [peer.params.chosen, peer.pvalues.chosen, *peer.conf_int(0.1).loc["chosen"]],
    )
    assert "10 rows were dropped" in str(pickle.loads(pickle.dumps(found)))


@pytest.mark.parametrize(
    ("before", "selected", "message"),
    [
        ("x", [True] * 12, "both selected and unselected"),
        ("x", "g", "True or False"),
        ("a", [True, False] * 6, "must hold numbers"),
        ("xx", [True, False] * 6, "Did you mean 'x'"),
    ],
)
def test_regression_to_mean_refuses(small, before, selected, message):
    with pytest.raises(fr.DataError, match=message):
        fr.regression_to_mean(small, before, "y", selected=selected)
