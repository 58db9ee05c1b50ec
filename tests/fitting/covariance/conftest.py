import json
from pathlib import Path

import pandas as pd
import pytest

HERE = Path(__file__).parent


@pytest.fixture
def panel():
    """Twelve firms over twelve years, with gaps, in no order."""
    return pd.read_csv(HERE / "panel.csv")


@pytest.fixture(scope="session")
def from_r():
    return json.loads((HERE / "reference.json").read_text())
