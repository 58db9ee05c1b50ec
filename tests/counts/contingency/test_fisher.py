"""Fisher's test."""

import formulareg as fr


def test_fishers_test_with_no_events_is_one_as_in_r():
    assert fr.fisher_exact([[5, 0], [7, 0]]).pvalue == 1
    assert fr.fisher_exact([[5, 0], [7, 0], [1, 0]]).pvalue == 1
