"""Tails of weighted sums of χ² variables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from formulareg.probability.quadratic_form import weighted_tail


@pytest.mark.parametrize("df", [1, 6, 500])
@pytest.mark.parametrize("excess", [0, 10, 1300])
def test_weighted_tail(df, excess):
    statistic, weight = df + excess, 0.37

    def given_the_extra_term(z):
        return 2 * stats.norm.pdf(z) * special.chdtrc(df, max(statistic - weight * z * z, 0))

    kink = min((statistic / weight) ** 0.5, 19)
    wanted, _ = integrate.quad(given_the_extra_term, 0, 20, points=[kink], epsabs=0, epsrel=1e-10)
    assert_allclose(weighted_tail(statistic, df, np.array([weight])), wanted, rtol=1e-8)
