import json
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def recorded():
    """What reference.R recorded."""
    return json.loads(Path(__file__).with_name("reference.json").read_text())
