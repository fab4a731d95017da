"""Seeded problems of every awkward kind, and the table of ways to store them."""

import numpy as np
import scipy.sparse as sp

from shrinkage.designs.checks import checked_block
from shrinkage.designs.source import Shape, Stream
from shrinkage.models.classifier import Classifier


def regression(n, d, seed=0, noise=1.0, used=5, correlation=0.3):
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, d)) + np.sqrt(correlation) * rng.normal(size=(n, 1))
    X = X * rng.uniform(0.5, 3, d) + rng.normal(size=d)
    return X, X[:, :used] @ rng.normal(size=min(used, d)) + 2 + noise * rng.normal(size=n)


def _copies(rng, n, d, jitter=0.0):
    base = rng.normal(size=(n, max(1, d // 2)))
    return base[:, rng.integers(base.shape[1], size=d)] * rng.choice([-1, 1], d) + jitter * rng.normal(size=(n, d))


def _one_hot(rng, n, d):
    edges = np.unique([0, d, *rng.integers(d, size=2)])
    return np.hstack([np.eye(size)[rng.integers(size, size=n)] for size in np.diff(edges)])


KINDS = {
    "independent": lambda rng, n, d: rng.normal(size=(n, d)),
    "correlated": lambda rng, n, d: 0.1 * rng.normal(size=(n, d)) + rng.normal(size=(n, 1)),
    "duplicated": _copies,
    "nearly duplicated": lambda rng, n, d: _copies(rng, n, d, 10.0 ** -rng.integers(3, 10)),
    "rounded low rank": lambda rng, n, d: (rng.normal(size=(n, 3)) @ rng.normal(size=(3, d))).round(6),
    "one-hot": _one_hot,
    "binary": lambda rng, n, d: (rng.random((n, d)) < rng.uniform(0.05, 0.5)).astype(float),
    "scaled": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.uniform(-6, 6, d),
    "offset": lambda rng, n, d: rng.integers(-9, 10, (n, d)) + 10.0 ** rng.integers(0, 7, d),
    "polynomial": lambda rng, n, d: rng.uniform(-1, 1, (n, 1)) ** (1 + np.arange(d) % 15),
}

NARROW = [1, 2, 3, 6, 12, 30, 70]


def random_problem(rng, widths=NARROW, heights=(1, 2, 3, 5, 10, 25, 60, 150)):
    """Data, with the options that a model and the reference objective share."""
    n = int(rng.choice(heights))
    d = int(rng.choice(widths))
    kind = rng.choice(list(KINDS))
    X = KINDS[kind](rng, n, d)
    spread = np.where(X.std(axis=0) > 1e-12 * np.abs(X).max(axis=0), X.std(axis=0), 1)
    y = (X - X[0]) @ (rng.normal(size=d) * (rng.random(d) < 0.4) / spread) + rng.choice([0, 0.1, 1]) * rng.normal(
        size=n
    )
    y = np.round(y) if kind == "binary" else y + 3
    unit = 10.0 ** rng.integers(-6, 7)
    shared = {"fit_intercept": rng.random() < 0.8, "standardize": rng.random() < 0.6}
    if rng.random() < 0.3:
        shared["penalty_weights"] = rng.choice(
            [0, 0.5, 1, 4, np.inf], d, p=[min(0.1, 2 / d), 0.3, 0.5 - min(0.1, 2 / d), 0.15, 0.05]
        )
    if rng.random() < 0.25:
        shared["shrink_toward"] = rng.normal(size=d) * unit / spread
    if rng.random() < 0.25:
        lower = rng.choice([-np.inf, -0.5, 0, 0.1], d)
        shared["bounds"] = (
            lower * unit / spread,
            np.maximum(lower, rng.choice([-0.2, 0, 0.3, np.inf], d)) * unit / spread,
        )
    weights = None
    if rng.random() < 0.4:
        weights = rng.integers(0, 4, n).astype(float)
        weights[rng.integers(n)] += 1
    return str(kind), X, y * unit, weights, shared


def stream(X, y, weights=None, groups=None, cuts=(0.1, 0.1, 0.45), offset=None, classes=None):
    """Uneven blocks, one of them empty."""
    edges = [0, *(int(cut * X.shape[0]) for cut in cuts), X.shape[0]]

    def blocks():
        for start, stop in zip(edges, edges[1:], strict=False):  # noqa: RUF007
            block = checked_block(*(None if a is None else a[start:stop] for a in (X, y, weights, groups)), start)
            yield block if offset is None else block.with_offset(offset.reshape(len(y), -1)[start:stop])

    return Stream([blocks], Shape(*X.shape, sparse=sp.issparse(X), keyed=groups is not None, classes=classes))


def _from(convert):
    return lambda model, X, y, weights=None, **more: model.fit(convert(X), y, sample_weight=weights, **more)


def _streamed(convert):
    def fit(model, X, y, weights=None, offset=None):
        classes = tuple(range(y.max() + 1)) if isinstance(model, Classifier) else None
        return model.fit_source(stream(convert(X), y, weights, offset=offset, classes=classes))

    return fit


STORAGES = {
    "C": _from(np.ascontiguousarray),
    "F": _from(np.asfortranarray),
    "strided": _from(lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3]),
    "CSR": _from(sp.csr_array),
    "CSC": _from(sp.csc_matrix),
    "blocks": _streamed(lambda X: X),
    "sparse blocks": _streamed(sp.csr_array),
}
