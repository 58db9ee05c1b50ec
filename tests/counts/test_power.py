"""Power and sample size."""

import pytest

import formulareg as fr


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"df": 1, "n": 50}, "left out: effect_size, power"),
        ({"df": 1, "n": 50, "power": 80}, "between 0 and 1"),
        ({"df": 1, "n": -5, "power": 0.8}, "positive"),
        ({"df": 1, "effect_size": 0.3, "power": 0.01}, "No n gives"),
    ],
)
def test_impossible_power_questions(given, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.chisq_power(**given)
