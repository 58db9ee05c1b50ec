"""Fisher's test."""

import numpy as np

import formulareg as fr
from formulareg.counts.pvalues import exact
from formulareg.counts.pvalues.choice import THOROUGH_WORK


def test_fishers_test_with_no_events_is_one_as_in_r():
    assert fr.fisher_exact([[5, 0], [7, 0]]).pvalue == 1
    assert fr.fisher_exact([[5, 0], [7, 0], [1, 0]]).pvalue == 1


def test_a_table_that_cannot_be_enumerated_is_known_beforehand(rng):
    assert exact.is_far_too_large(rng.poisson(150, (2, 16)), THOROUGH_WORK)
    assert not exact.is_far_too_large(rng.poisson(8, (2, 16)), THOROUGH_WORK)
    assert fr.fisher_exact(np.kron(np.eye(2), np.arange(20, 28))).method.endswith("(exact)")
