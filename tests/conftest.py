import matplotlib
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from matplotlib import pyplot

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _headless_and_tidy():
    """Draw off screen, and hold every plot to leaving the global settings alone."""
    matplotlib.use("agg")
    pyplot.close("all")
    before = dict.copy(matplotlib.rcParams)
    yield
    assert dict.copy(matplotlib.rcParams) == before


@pytest.fixture
def small():
    """Twelve rows: two numbers, two factors, weights and clusters."""
    return pd.DataFrame(
        {
            "y": [3.1, 4.9, 6.2, 9.4, 10.1, 14.0, 13.8, 18.3, 18.9, 24.2, 24.0, 30.5],
            "x": range(1, 13),
            "z": [2.5, 1.0, 4.5, 3.0, 6.5, 2.0, 7.5, 5.0, 9.5, 4.0, 8.5, 6.0],
            "a": list("pppppqqqqrrr"),
            "b": list("uuvvvuuuvuvv"),
            "w": [1, 2, 1, 3, 1, 2, 4, 1, 2, 1, 3, 5],
            "g": [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4],
        }
    )
