import pytest

import formulareg as fr


def test_a_variance_that_clustering_cannot_see_is_nan_not_zero(small):
    with pytest.warns(fr.FormularegWarning, match="clusters that the model fits exactly"):
        model = fr.ols("y ~ C(g)", small, cov_type="cluster", groups="g")
    assert model.pvalues.isna().all()
    assert model.cov_params().isna().all(axis=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC9"}, "must be one of"),
        ({"cov_type": "cluster"}, "need both"),
        ({"groups": "g"}, "need both"),
        ({"maxlags": 2}, "belongs to"),
        ({"cov_type": "HAC", "maxlags": -1}, "whole number"),
        ({"cov_type": "HAC", "maxlags": 12}, "below the number of rows"),
        ({"cov_type": "cluster", "groups": ["g", "a", "b"]}, "one or two"),
        ({"cov_type": "cluster", "groups": [1] * 12}, "only one cluster"),
    ],
)
def test_options_that_do_not_belong_together(small, options, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.ols("y ~ x", small, **options)


def test_clusters_named_later_may_not_change_the_rows(small):
    model = fr.ols("y ~ x", small.assign(g=small.g.mask(small.x == 1)))
    with pytest.raises(fr.DataError, match=r"index 0.*groups= to ols"):
        model.fit(cov_type="cluster", cov_kwds={"groups": "g"})
