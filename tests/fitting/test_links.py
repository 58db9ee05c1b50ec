"""Link functions, against their own definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from formulareg.fitting.links import LINKS, through_link


@pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)
def test_the_inverse_and_its_derivatives(link):
    eta, step = np.array([-2.5, -0.4, 0.3, 1.7]), 1e-6
    assert_allclose(link.function(link.inverse(eta)), eta)
    for function, derivative in (link[2:4], link[3:5]):
        difference = (function(eta + step) - function(eta - step)) / (2 * step)
        assert_allclose(derivative(eta), difference, atol=1e-7)


def test_an_inverse_link_has_no_upper_limit_where_the_predictor_may_be_zero():
    _, _, lower, upper = through_link(LINKS["inverse"], np.array([1.0, 4.0]), np.ones(2), 2.0)
    assert_allclose([lower, upper], [[1 / 3, 1 / 6], [np.inf, 1 / 2]])
