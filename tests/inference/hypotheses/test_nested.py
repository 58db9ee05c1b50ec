import pytest
from numpy.testing import assert_allclose

import formulareg as fr


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_nested_tests_do_not_depend_on_how_the_smaller_model_is_written(small, cov_type):
    large = fr.ols("y ~ x + z + a", small, weights="w", cov_type=cov_type)
    plain, rewritten = (
        fr.anova(fr.ols(formula, small, weights="w"), large)
        for formula in ("y ~ x", "y ~ I(2 * x)")
    )
    assert_allclose(plain, rewritten, rtol=1e-10)


def test_a_column_that_changed_between_fits_is_not_nested(small):
    before = fr.ols("y ~ x", small)
    with pytest.raises(fr.FormularegError, match="not nested"):
        fr.anova(before, fr.ols("y ~ x + z", small.assign(x=small.x**2)))
