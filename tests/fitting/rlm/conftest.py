import json
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def reference():
    return json.loads(Path(__file__).with_name("reference.json").read_text())


@pytest.fixture
def frames(reference):
    return {name: pd.DataFrame(columns) for name, columns in reference["data"].items()}
