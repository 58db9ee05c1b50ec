import pandas as pd
from numpy.testing import assert_allclose

import formulareg as fr


def test_bacteria(bacteria):
    result = fr.chisq_gof(bacteria, "poisson")
    assert_allclose(result.params["mu"], 2.44)
    assert result.observed.to_dict() == dict(enumerate([56, 104, 80, 62, 42, 27, 9])) | {"≥ 7": 20}
    expected = [34.86434, 85.06899, 103.78417, 84.41112, 51.49079, 25.12750, 10.21852, 5.03457]
    assert_allclose(result.expected, expected, atol=5e-6)
    assert (result.df, result.n) == (6, 400)
    assert_allclose(result.statistic, 74.946047, atol=5e-7)
    assert_allclose(result.pvalue_chi2, 3.937753e-14, rtol=2e-7)
    assert_allclose(result.pvalue, 3.9425e-14, rtol=2e-5)
    assert "3.94e-14" in str(result)
    assert "Textbook" not in str(result)


def test_bacteria_already_pooled():
    counts = dict(enumerate([56, 104, 80, 62, 42, 27, 9])) | {"7+": 20}
    result = fr.chisq_gof(counts, "poisson", min_expected=4)
    assert_allclose(result.params["mu"], 2.386579, atol=5e-7)
    assert result.pvalue == result.pvalue_chi2


def test_bacteria_square_by_square(bacteria):
    result = fr.chisq_gof_sample(bacteria.index.repeat(bacteria), "poisson")
    assert_allclose([result.statistic, result.pvalue], [74.946047, 3.9425e-14], rtol=2e-5)


def test_heights():
    heights = fr.datasets.load("heights")
    table = pd.crosstab(heights.father, heights.child)
    result = fr.chisq_independence(table)
    assert result.df == 4
    assert_allclose([result.statistic, result.pvalue], [3.814362834, 0.43171165], atol=5e-9)
    assert_allclose(fr.fisher_exact(table).pvalue, 0.4434567175, atol=5e-11)
    assert_allclose(fr.trend_test(table).pvalue, 0.060, atol=5e-4)
