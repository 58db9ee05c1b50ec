"""Print how often each covariance rejects a true null at 5%.

``python -m tests.benchmarks.robust_sizes`` takes about a minute. Each clustered design is fitted
once, since the kind chosen and the degrees of freedom do not depend on the response. The responses
are then drawn and tested with NumPy, on the scale of the library's own test of the first.
"""

import warnings

import numpy as np
import pandas as pd
from scipy import signal, stats

import formulareg as fr

DRAWS = 10_000
rng = np.random.default_rng(0)


def trial(sizes, treated):
    """Treat the first clusters. `x` varies by row, `z` by cluster, and `arm` has six levels."""
    firm = np.repeat(np.arange(len(sizes)), sizes)
    x, z = rng.normal(size=len(firm)), rng.normal(size=len(sizes))[firm]
    year = pd.Series(firm).groupby(firm).cumcount()
    columns = {"d": 1.0 * (firm < treated), "x": x, "z": z, "arm": pd.Categorical(firm % 6)}
    return pd.DataFrame({"firm": firm, "year": year, "w": 1.0, **columns})


def lognormal(count, spread):
    quantiles = stats.norm.ppf((np.arange(count, 0, -1) - 0.5) / count)
    return np.ceil(20 * np.exp(spread * quantiles)).astype(int)


def designs():
    """Yield a name, the data, the terms, those tested, and options of the fit or the errors."""
    yield "10 of 30 rows, 5 treated", trial([30] * 10, 5), "d", "d", {}
    yield "20 of 30 rows, 3 treated", trial([30] * 20, 3), "d", "d", {}
    yield "the same, with twice the SD there", trial([30] * 20, 3), "d", "d", {"louder": 2}
    yield "20 of 30 rows, 2 treated", trial([30] * 20, 2), "d", "d", {}
    yield "50 of 1 to 655 rows, the 8 largest treated", trial(lognormal(50, 1.5), 8), "d", "d", {}
    yield "the same, half treated", trial(lognormal(50, 1.5), 25), "d", "d", {}
    mixed = rng.permutation(lognormal(50, 1.5))
    yield "the same, 8 treated at random", trial(mixed, 8), "d", "d", {}
    yield "the same, a regressor by cluster", trial(mixed, 8), "z + x", "z", {}
    yield "30 nearly even, 4 treated", trial(lognormal(30, 0.3), 4), "d", "d", {}
    yield "one of 600 rows and 30 of 20", trial([600] + [20] * 30, 10), "d", "d", {}
    yield "2 of 200 rows and 10 of 5 treated, 30 not", trial([200] * 2 + [5] * 40, 12), "d", "d", {}
    yield "2 of 300 rows treated, 28 of 10 not", trial([300] * 2 + [10] * 28, 2), "d", "d", {}
    yield "3 of 20 rows and 12 of 1 treated, 30 not", trial([20] * 3 + [1] * 42, 15), "d", "d", {}
    yield "40 of 10 rows, 20 treated", trial([10] * 40, 20), "d", "d", {}
    yield "50 of 20 rows, 25 treated", trial([20] * 50, 25), "d + x", "d", {}
    yield "400 of 4 rows, 42 treated", trial([4] * 400, 42), "d", "d", {}
    yield "400 of 4 rows, 5 treated", trial([4] * 400, 5), "d", "d", {}
    weighted = trial([10] * 50, 10).assign(w=lambda f: np.exp(rng.normal(size=50))[f.firm])
    yield "50 with sampling weights, 10 treated", weighted, "d", "d", {"weights": "w"}
    panel = trial([10] * 30, 3).assign(d=lambda f: f.d * (f.year > 4))
    yield "30 firms and 10 years absorbed, 3 treated", panel, "d", "d", {"absorb": ["firm", "year"]}
    for count in (18, 60, 180):
        yield f"6 arms tested together, {count} clusters", trial([8] * count, 0), "arm", "arm", {}
    yield "the same, 50 of 1 to 655 rows", trial(mixed, 0), "arm", "arm", {}
    for count in (50, 400):
        name = f"10 years tested together, {count} clusters"
        yield name, trial([10] * count, 0), "C(year)", "C(year)", {}


def errors(frame, draws, correlation, louder, serial):
    """Draw errors with a share of their variance by cluster, and for a panel a random walk."""
    noise = rng.normal(size=(len(frame), draws))
    if serial:
        noise = pd.DataFrame(noise).groupby(frame.firm).cumsum().to_numpy()
    shared = rng.normal(size=(frame.firm.max() + 1, draws))[frame.firm]
    scale = np.where(frame.d, louder, 1)[:, None]
    return (np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * noise) * scale


def statistics(frame, model, tested, responses, absorb):
    """Return Wald's statistic for each response, but for a factor that is the same in all."""
    dummies = [pd.get_dummies(frame[name]) for name in absorb]
    roots = np.sqrt(frame[["w"]].to_numpy())
    design, responses = (
        np.column_stack([model.design_matrix(), *dummies]) * roots,
        responses * roots,
    )
    inverse = np.linalg.pinv(design)
    chosen, residuals = inverse[tested], responses - design @ (inverse @ responses)
    power = {"CR1": 0, "CR2": -0.5, "CR3": -1}[model._fit.covariance.short_name]
    scores = []
    for rows in frame.groupby("firm").indices.values():
        values, vectors = np.linalg.eigh(np.eye(len(rows)) - design[rows] @ inverse[:, rows])
        powers = np.where(values > 1e-9, values, np.inf) ** power
        scores.append(chosen[:, rows] @ (vectors * powers) @ vectors.T @ residuals[rows])
    scores, estimates = np.transpose(scores), (chosen @ responses).T[:, :, None]
    return (estimates * np.linalg.solve(scores @ scores.swapaxes(1, 2), estimates)).sum(axis=(1, 2))


def clustered_sizes(frame, terms, term, options):
    louder, absorb = options.pop("louder", 1), options.get("absorb", [])
    for correlation in (0.2, 0.8):
        responses = errors(frame, DRAWS, correlation, louder, serial=bool(absorb))
        fit = fr.ols(f"y ~ {terms}", frame.assign(y=responses[:, 0]), **options)
        tested = np.flatnonzero(fit.params.index.str.startswith(term))
        for kind in ("CR1", "cluster"):
            model = fit.fit(cov_type=kind, groups="firm")
            test, found = model.f_test(term), statistics(frame, model, tested, responses, absorb)
            size = np.mean(found * test.statistic / found[0] > stats.f.isf(0.05, *test.df))
            yield f"{size:.1%}"
    yield model._fit.covariance.short_name


def serial_size(count, regressors, persistence, maxlags=None):
    rejected = []
    for _ in range(2000):
        noise = rng.normal(size=(regressors + 1, count + 100))
        y, *xs = signal.lfilter([1], [1, -persistence], noise)[:, 100:]
        data = {"y": y} | {f"x{j}": x for j, x in enumerate(xs)}
        rejected.append(fr.ols("y ~ .", data, cov_type="HAC", maxlags=maxlags).f_pvalue < 0.05)
    return f"{np.mean(rejected):.1%}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", fr.FormularegWarning)
    print("| Clusters | CR1, ICC 0.2 | cluster | CR1, ICC 0.8 | cluster | chosen |")
    print("|---|--:|--:|--:|--:|---|")
    for name, *design in designs():
        print(f"| {name} | {' | '.join(clustered_sizes(*design))} |", flush=True)
    print("\n| 200 rows: regressors, AR(1) | 4 lags | default |\n|---|--:|--:|")
    for regressors, persistence in ((1, 0.0), (1, 0.9), (4, 0.0)):
        sizes = (serial_size(200, regressors, persistence, lags) for lags in (4, None))
        print(f"| {regressors}, {persistence} | {' | '.join(sizes)} |", flush=True)
