import pickle

import dask.dataframe as dd
import pytest
from numpy.testing import assert_allclose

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
        ({"cov_type": "HAC", "groups": "g"}, "panel="),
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


@pytest.mark.parametrize("on_dask", [False, True])
def test_another_kind_of_clustered_errors_keeps_the_clusters(panel, from_r, on_dask):
    data = dd.from_pandas(panel, npartitions=2) if on_dask else panel
    model = fr.ols("y ~ treated + x", data, cov_type="CR1", groups="firm")
    found = model.fit(cov_type="CR2").tidy()[["se", "df", "pvalue"]]
    assert_allclose(found, from_r["CR2"]["plain"], rtol=1e-8)
    with pytest.raises(fr.FormularegError, match="need both"):
        model.fit(cov_type="HC1").fit(cov_type="CR2")


def test_a_stored_model_knows_its_time_and_panel_by_name(panel):
    model = fr.ols("y ~ x", panel, cov_type="HAC", time="year", panel="firm")
    stored = pickle.loads(pickle.dumps(model))
    for options in ({"groups": "firm"}, {"cov_type": "DK", "time": "year"}):
        assert_allclose(stored.fit(**options).bse, model.fit(**options).bse)


def test_a_missing_time_is_reported_as_such(small):
    model = fr.ols("y ~ x", small.assign(t=small.x.mask(small.x == 1)))
    with pytest.raises(fr.DataError, match="time= to ols"):
        model.fit(cov_type="HAC", time="t")
