"""How often rlm's 95% interval for a slope covers: python -m tests.benchmarks.rlm_coverage."""

import numpy as np

import formulareg as fr

ERRORS = {
    "normal": lambda rng, x: rng.normal(size=len(x)),
    "a tenth outliers": lambda rng, x: rng.normal(size=len(x)) + 10 * (rng.random(len(x)) < 0.1),
    "unequal variances": lambda rng, x: rng.normal(size=len(x)) * (1 + np.abs(x)),
}


def coverage(method, errors, rows, runs):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(runs):
        x = rng.normal(size=rows)
        model = fr.rlm("y ~ x", {"x": x, "y": ERRORS[errors](rng, x)}, method=method)
        covered += bool(model.pvalues["x"] > 0.05)
    return covered / runs


if __name__ == "__main__":
    for method in ("mm", "huber"):
        for errors in ERRORS:
            print(method, errors, {n: coverage(method, errors, n, 1000) for n in (20, 50, 200)})
