import re
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest

import formulareg as fr
from formulareg import progress

FRAME = pd.DataFrame({"x": np.arange(1.0, 21), "y": np.sqrt(np.arange(20.0))})


@pytest.fixture
def in_a_notebook(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)


def test_a_slow_fit_shows_its_time_and_clears_the_line(in_a_notebook, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.001)
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0.001)

    def slow(x, power):
        time.sleep(0.002)
        return x**power

    fr.nls("y ~ a * slow(x, b)", FRAME, start={"a": 1, "b": 1})
    *_, last, blank, rest = capsys.readouterr().out.split("\r")
    assert re.fullmatch(r"Fitting 20 rows: \d+ s.*", last)
    assert (blank, rest) == (" " * len(last), "")


def test_steps_are_counted(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0.001)
    shown, deadline = "", time.monotonic() + 10
    with progress.showing_progress(20, True):
        fr.rlm("y ~ x", FRAME)
        while ", step" not in shown and time.monotonic() < deadline:
            shown += capsys.readouterr().out
    assert re.search(r"Fitting 20 rows: \d+ s, step [1-9]", shown)


def test_a_quick_fit_shows_nothing_unless_asked(in_a_notebook, capsys):
    with progress.showing_progress(10**6, None):
        fr.ols("y ~ x", FRAME)
    assert not capsys.readouterr().out
    fr.ols("y ~ x", FRAME, progress=True)
    assert capsys.readouterr().out.startswith("Fitting 20 rows: 0 s")


def test_a_failed_fit_leaves_no_thread():
    before = threading.active_count()
    with pytest.raises(fr.FormularegError):
        fr.ols("y ~ x", FRAME.assign(g=1), cov_type="cluster", groups="g", progress=True)
    assert threading.active_count() == before
