"""Small fits, on a new frame in each call, beside R if Rscript is on the path.

Both sides are timed by the processor's clock, as the mean of the quickest of several batches.
"""

import itertools
import shutil
import subprocess
import tempfile
import time

import numpy as np
import pandas as pd

import formulareg as fr
from tests.benchmarks.harness import Case

BATCHES, BATCH_SECONDS = 4, 0.15
# A batch is long enough to hold R's garbage collections. R's frames keep no cache, so one will do.
R_TIMER = f"""
given <- commandArgs(trailingOnly = TRUE); d <- read.csv(given[1])
invisible(suppressMessages(eval(parse(text = given[2]))))
call <- compiler::cmpfun(eval(parse(text = paste("function()", given[3]))))
batch <- function(n) sum(system.time(for (i in seq_len(n)) call(), gcFirst = FALSE)[1:2]) / n
invisible(call()); n <- ceiling({BATCH_SECONDS} / max(batch(3), 4e-4))
cat(min(replicate({BATCHES}, batch(n))))
"""
# The work, then our formula and options, then the arguments of R's lm.
LINEAR = [
    ("two numbers", "y ~ x + z", {}, "y ~ x + z"),
    ("five numbers", "y ~ x + z + age + w + decay", {}, "y ~ x + z + age + w + decay"),
    ("transforms", "y ~ log(x) + I(x**2)", {}, "y ~ log(x) + I(x^2)"),
    ("a polynomial", "y ~ poly(x, 3) + z", {}, "y ~ poly(x, 3) + z"),
    ("a function of the user's", "y ~ root(x) + z", {}, "y ~ root(x) + z"),
    ("missing values", "y ~ x + gappy", {}, "y ~ x + gappy"),
    ("weights", "y ~ x + z", {"weights": "w"}, "y ~ x + z, weights = w"),
    ("a text factor", "y ~ x + region", {}, "y ~ x + region"),
    ("an interaction", "y ~ x * dose", {}, "y ~ x * dose"),
    ("two factors, crossed", "y ~ z + region * dose", {}, "y ~ z + region * dose"),
]
# The work, then our call on a fitted model, then R's packages and its call.
AFTER_THE_FIT = [
    ("emmeans", lambda m, d: m.emmeans("region"), "emmeans", "summary(emmeans(m, 'region'))"),
    (
        "pairwise",
        lambda m, d: m.pairwise("region"),
        "emmeans",
        "summary(pairs(emmeans(m, 'region')), infer = TRUE)",
    ),
    (
        "contrast",
        lambda m, d: m.contrast("region", "consecutive"),
        "emmeans",
        "summary(contrast(emmeans(m, 'region'), 'consec', adjust = 'none'), infer = TRUE)",
    ),
    (
        "slopes",
        lambda m, d: m.slopes("x", by="dose"),
        "emmeans",
        "summary(emtrends(m, 'dose', var = 'x'), infer = TRUE)",
    ),
    ("anova", lambda m, d: m.anova(), "car", "Anova(m)"),
    ("predict", lambda m, d: m.predict(d), "stats", "predict(m, d)"),
    (
        "predict_interval",
        lambda m, d: m.predict_interval(d),
        "stats",
        "predict(m, d, interval = 'prediction')",
    ),
]


def root(values):
    return np.sqrt(values) + 1


def survey(rows):
    """Return a frame of the usual kinds of column, most of which any one formula leaves unread."""
    rng = np.random.default_rng(0)
    x, z = rng.uniform(1, 9, rows), rng.normal(50, 9, rows)
    columns = {
        "x": x,
        "z": z,
        "age": rng.integers(18, 70, rows),
        "w": rng.uniform(0.5, 2, rows),
        "gappy": np.where(rng.random(rows) < 0.05, np.nan, z),
        "region": rng.choice(["north", "south", "east", "west", "centre"], rows),
        "dose": rng.choice(["none", "low", "high"], rows),
        "firm": rng.integers(0, max(rows // 50, 20), rows),
        "y": 1 + x / 2 + z / 10 + rng.normal(size=rows),
        "event": (rng.logistic(size=rows) < (x - 5) / 2).astype(int),
        "decay": 1 + 5 * np.exp(-0.4 * x) + rng.normal(0, 0.1, rows),
    }
    return pd.DataFrame(columns)


def python_seconds(call, frame):
    """Time a call on resamples of a frame, each of which is made off the clock and used once."""

    def batch(size):
        frames = [frame.sample(frac=1, ignore_index=True) for _ in range(size)]
        start = time.process_time()
        for new in frames:
            call(new)
        return (time.process_time() - start) / size

    batch(1)
    size = int(BATCH_SECONDS / batch(3)) + 1
    return min(batch(size) for _ in range(BATCHES))


def r_seconds(setup, call, frame):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        command = ["Rscript", "-e", R_TIMER, file.name, setup, call]
        return float(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def beside(work, frame, ours, peer_name, peer, target):
    """Yield a case whose peer is a function of the frame, or R's set-up and call."""
    if callable(peer) or shutil.which("Rscript"):
        timed = (python_seconds, peer) if callable(peer) else (r_seconds, *peer)
        yield Case(
            f"{len(frame):,} rows, {work}",
            lambda: python_seconds(ours, frame),
            peer_name,
            lambda: timed[0](*timed[1:], frame),
            target,
            measured=True,
        )


def tests_of(model):
    return model.params, model.bse, model.pvalues


def linear_fits(frame):
    setup = "root <- function(values) sqrt(values) + 1"
    for work, formula, options, arguments in LINEAR:
        yield from beside(
            work,
            frame,
            lambda d, formula=formula, options=options: tests_of(fr.ols(formula, d, **options)),
            "R's lm",
            (setup, f"summary(lm({arguments}, data = d))"),
            1.5,
        )
    formula, numbers = "y ~ x + region", itertools.count()
    summarised = f"summary(lm({formula}, d))"
    for work, ours, theirs, target in [
        ("tidy()", lambda d: fr.ols(formula, d).tidy(), summarised, 1.5),
        (
            "summary() as text",
            lambda d: str(fr.ols(formula, d).summary()),
            f"capture.output({summarised})",
            1.5,
        ),
        (
            "HC3",
            lambda d: tests_of(fr.ols(formula, d, cov_type="HC3")),
            f"estimatr::lm_robust({formula}, d, se_type = 'HC3')",
            1.5,
        ),
        (
            "a formula not seen before",
            lambda d: tests_of(fr.ols(f"y ~ I(x + {next(numbers)}) + region", d)),
            "summary(lm(y ~ I(x + 1) + region, d))",
            0.4,
        ),
    ]:
        yield from beside(work, frame, ours, "R", ("0", theirs), target)


def other_fits():
    import lmfit
    import statsmodels.formula.api as smf

    frame = survey(200)
    for formula in ("event ~ x + z", "event ~ x + region"):
        for peer in [
            ("statsmodels", lambda d, f=formula: tests_of(smf.logit(f, d).fit(disp=0)), 8),
            ("R's glm", ("0", f"summary(glm({formula}, binomial, d))"), 1),
        ]:
            yield from beside(
                f"logit `{formula}`", frame, lambda d, f=formula: tests_of(fr.logit(f, d)), *peer
            )

    start, curve = {"a": 4, "k": 0.3, "c": 0.5}, "decay ~ a * exp(-k * x) + c"
    model = lmfit.Model(lambda x, a, k, c: a * np.exp(-k * x) + c)
    for peer in [
        ("lmfit", lambda d: model.fit(d.decay.to_numpy(), x=d.x.to_numpy(), **start), 2),
        ("R's nls", ("0", f"summary(nls({curve}, d, list(a = 4, k = 0.3, c = 0.5)))"), 1),
    ]:
        yield from beside(
            "nls", survey(50), lambda d: tests_of(fr.nls(curve, d, start=start)), *peer
        )


def inference(frame):
    formula = "y ~ x * dose + region"
    model = fr.ols(formula, frame)
    for work, ours, package, theirs in AFTER_THE_FIT:
        peer = f"library({package}); m <- lm({formula}, d)", theirs
        yield from beside(work, frame, lambda d, f=ours: f(model, d), f"R's {package}", peer, 2)
    yield from beside(
        "a fit with clustered errors (CR1)",
        frame,
        lambda d: tests_of(fr.ols(formula, d, cov_type="CR1", groups="firm")),
        "R's fixest",
        ("library(fixest)", f"coeftable(feols({formula}, d, cluster = ~firm))"),
        2,
    )
    yield from beside(
        "a fit with clustered errors (CR2)",
        frame,
        lambda d: tests_of(fr.ols(formula, d, cov_type="CR2", groups="firm")),
        "R's estimatr",
        ("library(estimatr)", f"lm_robust({formula}, d, clusters = firm)"),
        2,
    )
    for method, package, theirs in [("mm", "robustbase", "lmrob"), ("huber", "MASS", "rlm")]:
        yield from beside(
            f'rlm(method="{method}")',
            frame,
            lambda d, method=method: tests_of(fr.rlm("y ~ x + z", d, method=method)),
            f"R's {theirs}",
            (f"library({package})", f"summary({theirs}(y ~ x + z, d))"),
            2,
        )


def cases():
    yield from linear_fits(survey(160))
    yield from other_fits()
    for rows in (100, 10_000):
        yield from inference(survey(rows))
