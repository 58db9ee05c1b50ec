import numpy as np
import pandas as pd
import pytest
from scipy import special


@pytest.fixture(scope="session")
def rows():
    """A response of each kind. In level c, `event` and `rare` are always 0."""
    rng, n = np.random.default_rng(3), 400
    frame = pd.DataFrame(
        {
            "x": rng.integers(-64, 64, n) / 32,
            "z": rng.normal(size=n),
            "g": rng.choice(list("abcde"), n),
            "firm": rng.integers(0, 40, n),
            "time": rng.uniform(0.5, 3, n),
            "n": rng.integers(1, 6, n),
        }
    )
    eta = 0.6 * frame.x - 0.3 * frame.z + (frame.g == "b") / 2
    frame["y"] = rng.binomial(1, special.expit(eta))
    frame["successes"] = rng.binomial(frame.n, special.expit(eta))
    frame["visits"] = rng.poisson(frame.time * np.exp(0.6 * frame.x))
    frame["bursts"] = rng.poisson(3 * np.exp(eta) * rng.gamma(2, 0.5, n))
    frame["cost"] = rng.gamma(3, np.exp(eta) / 3)
    frame["answer"] = np.where(frame.y, "Yes", "No")
    return frame.assign(event=frame.y * (frame.g != "c"), rare=frame.visits * (frame.g != "c"))
