"""Each feature through each interface, beside scikit-learn and pandas: `python -m benchmarks.interfaces [PATTERN]`.

A job is timed on a small input, on a large one, and on a tenth of that to show how its time grows. Peers run at their
defaults, which are often less accurate than ours.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import lru_cache, partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
from sklearn import linear_model as lm
from sklearn import preprocessing as pp
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import shrinkage as sh
from benchmarks.problems import equicorrelated, word_counts
from benchmarks.race import MOST_REPEATS, REPEAT_SECONDS
from benchmarks.workers import SETTLE, clean_environment
from shrinkage.report import write_report

SMALL = 500
LEVELS = {"kind": 3, "region": 8, "agent": 30}
COMMAND = Path(sys.executable).with_name("shrinkage")
PEER_READS = "import joblib, pandas as pd; t, m = pd.read_csv('t.csv', engine='pyarrow'), joblib.load('peer')\n"
PEER_FIT = PEER_READS + "joblib.dump(m.fit(t, t.pop('y')), 'again')"
PEER_BOOSTING = PEER_FIT.replace("'peer'", "'boosting'")
PEER_PREDICT = PEER_READS + "pd.Series(m.predict(t)).to_csv('o.csv', index=False)"


@lru_cache(1)
def arrays(n, d):
    X, y = equicorrelated(n, d, 0.4, seed=5)
    return np.ascontiguousarray(X), y


def tall(size, d=60):
    return arrays(size, d)


def wide(size):
    return arrays(200, size)


def counts(size, d=None):
    X, y = word_counts(size, d or size, per_row=30, seed=3)
    return X.tocsr(), y


def retargeted(data, target):
    def build(size):
        X, y = data(size)
        return X, target(np.asarray(y), np.random.default_rng(0))

    return build


def classes(y, rng, count=2):
    return np.digitize(y + rng.normal(size=len(y)), np.linspace(-3, 3, count + 1)[1:-1])


def events(y, rng):
    return rng.poisson(np.exp(y / 2))


def tasks(y, rng):
    return y[:, None] * rng.normal(size=4) + rng.normal(size=(len(y), 4))


def framed(data, library=pd):
    def build(size):
        X, y = data(size)
        return library.DataFrame({f"x{j}": column for j, column in enumerate(X.T)}), y

    return build


@lru_cache(1)
def table(size):
    """Twelve numbers and three categories, also saved in the working folder with a fitted model from each side."""
    (X, y), rng = framed(partial(tall, d=12))(size), np.random.default_rng(0)
    X = X.round(4).assign(**{name: [f"{name} {k}" for k in rng.integers(n, size=size)] for name, n in LEVELS.items()})
    X.assign(y=y).to_csv("t.csv", index=False)
    X.assign(y=y).to_parquet("t.parquet")
    sh.TableModel(sh.Lasso()).fit("t.csv", "y").save("model.json")
    joblib.dump(pipeline().fit(X, y), "peer")
    joblib.dump(boosting(), "boosting")
    return X, y


def pipeline():
    columns = make_column_transformer((pp.OneHotEncoder(), list(LEVELS)), remainder=pp.StandardScaler())
    return make_pipeline(columns.set_params(sparse_threshold=0), lm.LassoCV(cv=10))


def boosting(kind=HistGradientBoostingRegressor):
    columns = make_column_transformer((pp.OrdinalEncoder(), list(LEVELS)), remainder="passthrough")
    return make_pipeline(columns, kind(categorical_features=range(len(LEVELS))))


# Each of these gives, for X and y, our work and the peer's as functions without arguments.


def fits(ours, peer):
    return lambda X, y: (partial(ours.fit, X, y), partial(peer(len(y)).fit, X, y))


def predictions(ours, peer):
    return lambda X, y: (partial(ours.fit(X, y).predict, X), partial(peer(len(y)).fit(X, y).predict, X))


def bases(ours, peer):
    return lambda X, _: (partial(ours.fit_transform, X), partial(peer, X))


def comparison(X, y):
    peers = lm.LinearRegression(), lm.RidgeCV(), lm.LassoCV(), lm.ElasticNetCV(), lm.BayesianRidge()
    return partial(sh.compare, X, y), lambda: [cross_val_score(peer.fit(X, y), X, y, cv=10) for peer in peers]


def from_file(name, read):
    def peer():
        frame = read(name)
        pipeline().fit(frame, frame.pop("y"))

    return lambda *_: (partial(sh.TableModel(sh.Lasso()).fit, name, "y"), peer)


def predictions_from_file(*_):
    ours, peer = sh.load("model.json"), joblib.load("peer")
    return partial(ours.predict, "t.csv"), lambda: peer.predict(pd.read_csv("t.csv", engine="pyarrow"))


def commands(ours, script):
    lines = [COMMAND, *ours.split()], [sys.executable, "-c", script]
    return lambda *_: [partial(subprocess.run, line, check=True, capture_output=True) for line in lines]


def report(X, y):
    frame = X.assign(y=y)
    return partial(write_report, sh.TableModel(sh.Lasso()).fit(frame, "y"), frame, "report.html"), None


def waves(X):
    return np.hstack([wave(k * X) for k in range(1, 6) for wave in (np.sin, np.cos)])


def polynomials(X):
    return np.polynomial.legendre.legvander(pp.minmax_scale(X, (-1, 1)), 8)[..., 1:].reshape(len(X), -1)


def one(lam):
    return {"lam": lam, "standardize": False}


RIDGE = fits(sh.Ridge(**one(1e-3)), lambda n: lm.Ridge(1e-3 * n))
LASSO = sh.Lasso(**one(0.05)), lambda _: lm.Lasso(0.05)
POSITIVE = fits(sh.LeastSquares(bounds=(0, np.inf)), lambda _: lm.LinearRegression(positive=True))
PURSUIT = fits(sh.OrthogonalMatchingPursuit(), lambda _: lm.OrthogonalMatchingPursuitCV(cv=10, max_iter=60))
BINS = bases(sh.Bins(), pp.KBinsDiscretizer(10, strategy="uniform", encode="onehot-dense").fit_transform)
WAVES = bases(sh.Trigonometric(5), pp.FunctionTransformer(waves, validate=True).fit_transform)
FEW, DOZEN = partial(tall, d=5), partial(tall, d=12)
YES_OR_NO, FIVE_CLASSES = retargeted(tall, classes), retargeted(tall, partial(classes, count=5))
LOGISTIC = sh.LogisticRegression(**one(1e-3)), lambda n: lm.LogisticRegression(C=1e3 / n)
TUNED_LOGISTIC = fits(sh.LogisticRegression(), lambda _: lm.LogisticRegressionCV(cv=10, scoring="neg_log_loss"))
POISSON = fits(sh.Ridge(loss="poisson", **one(1e-3)), lambda _: lm.PoissonRegressor(alpha=1e-3))
HUBER = fits(sh.Ridge(loss="huber", **one(1e-3)), lambda n: lm.HuberRegressor(alpha=1e-3 * n))
MULTI_TASK = fits(sh.Lasso(multi_task=True), lambda _: lm.MultiTaskLassoCV(cv=10))
ADDITIVE = fits(sh.AdditiveRegression(), lambda _: HistGradientBoostingRegressor())
DEFAULT = sh.TableModel(), lambda _: boosting()
DEFAULT_CLASSES = fits(sh.TableModel(), lambda _: boosting(HistGradientBoostingClassifier))

JOBS = {
    "least squares, n × 60": (tall, 300_000, fits(sh.LeastSquares(), lambda _: lm.LinearRegression())),
    "non-negative least squares, n × 60": (tall, 300_000, POSITIVE),
    "ridge at one lam, n × 60": (tall, 300_000, RIDGE),
    "ridge at one lam, 200 × n": (wide, 50_000, RIDGE),
    "ridge at one lam, sparse n × n": (counts, 200_000, RIDGE),
    "ridge at one lam, sparse n × 2,000": (partial(counts, d=2000), 200_000, RIDGE),
    "lasso at one lam, n × 60": (tall, 300_000, fits(*LASSO)),
    "lasso at one lam, 200 × n": (wide, 50_000, fits(*LASSO)),
    "lasso at one lam, sparse n × n": (counts, 200_000, fits(sh.Lasso(**one(2e-3)), lambda _: lm.Lasso(2e-3))),
    "tuned elastic net, n × 60": (tall, 300_000, fits(sh.ElasticNet(), lambda _: lm.ElasticNetCV(cv=10))),
    "tuned matching pursuit, n × 60": (tall, 300_000, PURSUIT),
    "Bayesian regression, n × 60": (tall, 300_000, fits(sh.BayesianRegression(), lambda _: lm.BayesianRidge())),
    "compare, n × 60": (tall, 30_000, comparison),
    "logistic ridge at one lam, n × 60": (YES_OR_NO, 300_000, fits(*LOGISTIC)),
    "logistic ridge at one lam, sparse n × n": (retargeted(counts, classes), 100_000, fits(*LOGISTIC)),
    "five classes at one lam, n × 60": (FIVE_CLASSES, 100_000, fits(*LOGISTIC)),
    "tuned logistic ridge, n × 60": (YES_OR_NO, 50_000, TUNED_LOGISTIC),
    "Poisson ridge at one lam, n × 60": (retargeted(tall, events), 300_000, POISSON),
    "Huber ridge at one lam, n × 60": (tall, 100_000, HUBER),
    "tuned multi-task lasso, n × 12": (retargeted(DOZEN, tasks), 30_000, MULTI_TASK),
    "additive regression, n × 12": (DOZEN, 300_000, ADDITIVE),
    "pandas: logistic ridge at one lam, n × 60": (framed(YES_OR_NO), 300_000, fits(*LOGISTIC)),
    "pandas: lasso at one lam, n × 60": (framed(tall), 300_000, fits(*LASSO)),
    "pandas: predict, 200 × n": (framed(wide), 20_000, predictions(*LASSO)),
    "Polars: lasso at one lam, 200 × n": (framed(wide, pl), 20_000, fits(*LASSO)),
    "Polars: predict, n × 60": (framed(tall, pl), 300_000, predictions(*LASSO)),
    "Legendre basis, n × 5": (FEW, 500_000, bases(sh.Legendre(8), polynomials)),
    "trigonometric basis, n × 5": (FEW, 500_000, WAVES),
    "bins, n × 5": (FEW, 500_000, BINS),
    "table: tuned lasso on a frame": (table, 500_000, fits(sh.TableModel(sh.Lasso()), lambda _: pipeline())),
    "table: tuned lasso on CSV": (table, 500_000, from_file("t.csv", partial(pd.read_csv, engine="pyarrow"))),
    "table: tuned lasso on Parquet": (table, 500_000, from_file("t.parquet", pd.read_parquet)),
    "table: predict from CSV": (table, 500_000, predictions_from_file),
    "table: the default fit, numbers": (table, 200_000, fits(*DEFAULT)),
    "table: the default fit, classes": (retargeted(table, classes), 200_000, DEFAULT_CLASSES),
    "table: the default fit's predictions": (table, 200_000, predictions(*DEFAULT)),
    "table: the report": (table, 500_000, report),
    "command line: fit": (table, 500_000, commands("fit t.csv --target y --model lasso --out m.json", PEER_FIT)),
    "command line: the default fit": (table, 200_000, commands("fit t.csv --target y --out m.json", PEER_BOOSTING)),
    "command line: predict": (table, 500_000, commands("predict model.json t.csv --out o.csv", PEER_PREDICT)),
}


def seconds(work):
    """The best of as many runs as fit in a second or so, after one that may compile."""
    time.sleep(SETTLE)
    times = []
    while len(times) < 2 or (sum(times[1:]) < REPEAT_SECONDS and len(times) < MOST_REPEATS):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def row(name, data, large, job):
    def cell(size):
        ours, peer = job(*data(size))
        taken = seconds(ours)
        return taken, f"{taken:.2g} s" + (f", {seconds(peer) / taken:.1f}×" if peer else "")

    small, tenth, (taken, text) = cell(SMALL)[1], seconds(job(*data(large // 10))[0]), cell(large)
    return f"| {name} | {small} | {large:,} | {text} | {taken / tenth:.1f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the jobs whose name holds this")
    pattern = parser.parse_args().pattern
    if (clean := clean_environment()) != dict(os.environ):  # BLAS has read its settings already.
        os.execve(sys.executable, sys.orig_argv, clean)
    warnings.simplefilter("ignore")
    print(f"| job | n = {SMALL} | large n | at large n | growth from a tenth of it |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in (name for name in JOBS if pattern in name):
            print(row(name, *JOBS[name]), flush=True)


if __name__ == "__main__":
    main()
