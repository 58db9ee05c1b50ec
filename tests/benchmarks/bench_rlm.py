"""Robust regression. R's lmrob and rlm are timed too if Rscript is on the path."""

import shutil
import subprocess
import tempfile
from functools import partial

import formulareg as fr
from tests.benchmarks.harness import Case, best_seconds
from tests.benchmarks.workloads import numbers

TIMED = """
frame <- read.csv(commandArgs(trailingOnly = TRUE)[1], colClasses = "numeric")
fit <- {}
cat(min(replicate(2, system.time(suppressWarnings(summary(fit(y ~ ., frame))))[["elapsed"]])))
"""


def r_seconds(function, frame):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        return float(subprocess.check_output(["Rscript", "-e", TIMED.format(function), file.name]))


def fit(frame, method):
    return fr.rlm("y ~ .", frame, method=method).tidy()


def cases():
    frame = numbers(200_000, 10)
    frame.loc[::10, "y"] += 20
    for name, peer, target in (("MM", "robustbase::lmrob", 4), ("Huber", "MASS::rlm", 2)):
        work, ours = f"{name}, 200,000 rows × 10, a tenth outliers", partial(fit, frame, name)
        if shutil.which("Rscript"):
            timed = partial(best_seconds, ours, 1), peer, partial(r_seconds, peer, frame)
            yield Case(work, *timed, target, measured=True)
        else:
            yield Case(work, ours, limit_seconds=1)
