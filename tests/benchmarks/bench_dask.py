"""Parquet files larger than the memory used. It writes 8 GB to a temporary folder."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import dask.dataframe as dd

import formulareg as fr
from tests.benchmarks.harness import Case, peak_megabytes
from tests.benchmarks.workloads import numbers, results, sum_of

FORMULA = f"y ~ {sum_of(8)}"
SETUP = "import sys, time, dask.dataframe as dd, formulareg as fr"
FIT = f"fr.ols({FORMULA!r}, dd.read_parquet(sys.argv[1:])).pvalues"
SUM = "dd.read_parquet(sys.argv[1:]).sum().compute()"


def first_call_seconds(call, files):
    """Return the best time of a call in three new processes, leaving out the imports."""
    program = f"{SETUP}; start = time.perf_counter(); {call}; print(time.perf_counter() - start)"
    command = [sys.executable, "-c", program, *files]
    return min(float(subprocess.check_output(command)) for _ in range(3))


def cases():
    with tempfile.TemporaryDirectory() as folder:
        frame, files = numbers(10**6, 8), [str(Path(folder, f"{i}.parquet")) for i in range(100)]
        for i, file in enumerate(files):
            (frame + i / 100).to_parquet(file)
        # Whichever side went first would otherwise wait for the disk.
        os.sync()
        dd.read_parquet(files).sum().compute()
        yield Case(
            "40M rows × 9 of Parquet, the first call in a new process",
            partial(first_call_seconds, FIT, files[:40]),
            "Dask's read and sum",
            partial(first_call_seconds, SUM, files[:40]),
            1 / 1.5,
            measured=True,
        )
        for some in (files[:10], files):
            work = f"{len(some)}M rows × 9 of Parquet"
            yield Case(
                work,
                lambda some=some: results(fr.ols(FORMULA, dd.read_parquet(some), progress=False)),
                "Dask's read and sum",
                lambda some=some: dd.read_parquet(some).sum().compute(),
                1 / 1.5,
            )
            peak = partial(peak_megabytes, f"{SETUP}; {FIT}", *some), "the limit", lambda: 2000
            yield Case(f"{work}: peak memory", *peak, measured=True, unit="MB")
