import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from formulareg.render import Number, format_label, format_number, format_pvalue


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (4.763745667, "4.764"),
        (0.00012, "0.0001200"),
        (0.000012, "1.200e-05"),
        (9.99996, "10.00"),
        (1234567.8, "1234568"),
        (-2.5e14, "-2.500e+14"),
        (-0.0, "0"),
        (np.int8(-7), "-7"),
        (1_000_000, "1,000,000"),
        (np.nan, "NaN"),
        (-np.inf, "-inf"),
    ],
)
def test_numbers(value, text):
    assert format_number(value) == text


def test_fixed_decimals_never_give_minus_zero():
    assert format_number(-0.004, decimals=2) == "0.00"


@given(st.floats(-1e300, 1e300), st.integers(2, 10))
def test_any_number_keeps_its_significant_digits(value, digits):
    written = float(format_number(value, digits=digits))
    assert written == pytest.approx(value, rel=5.001 * 10.0**-digits, abs=0)


@given(st.floats(0, 1))
def test_no_pvalue_reads_as_zero(pvalue):
    text = format_pvalue(pvalue)
    assert not text.startswith("0.000")
    if pvalue < 1e-300:
        assert text == "<1e-300"
    else:
        assert float(text) == pytest.approx(pvalue, rel=0.005001, abs=0)


@pytest.mark.parametrize(
    ("text", "whole"), [("(0.12)", "(0"), ("1,200", "1,200"), ("-12**", "-12"), ("NaN", "NaN")]
)
def test_numbers_split_after_the_units_digit(text, whole):
    assert Number(text).halves() == (whole, text.removeprefix(whole))


@pytest.mark.parametrize(
    ("label", "text"),
    [
        (pd.Interval(0, 2.5), "(0, 2.5]"),
        (pd.Timestamp("2020-01-31"), "2020-01-31"),
        ((np.int64(1), "a"), "1, a"),
        ("\x1b[31mred\r\n", "\\x1b[31mred  "),
        ("\u202eevil", "\\u202eevil"),
    ],
)
def test_labels(label, text):
    assert format_label(label) == text
