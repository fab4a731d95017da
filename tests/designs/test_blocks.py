"""One contract for every kind of block, against plain NumPy on the dense rows."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from shrinkage.designs.checks import checked_block
from shrinkage.models.inputs import read_source
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.solvers.l1.exact import Goal
from shrinkage.solvers.l1.problem import Problem
from shrinkage.solvers.l1.screening import Screen
from shrinkage.tuning.folds import no_folds

FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "reversed": lambda X: X[::-1].copy()[::-1],
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: X.astype(np.int32),
    "big-endian": lambda X: X.astype(">f8"),
    "CSR": sp.csr_array,
    "CSC": sp.csc_array,
}

# Between them, X and Y end at, before and after the edge of a cache line, and the rows take one run and several.
SHAPES = [(9, 1, 1, 1), (1700, 7, 10, 0.5), (40, 600, 2, 0.05), (3000, 8, 8, 1), (900, 141, 20, 1), (1500, 23, 1, 1)]
SHAPES += [(200, 900, 1, 0.1)]  # Sparse products take many bands.


@pytest.fixture(params=FORMS.values(), ids=FORMS)
def form(request):
    return request.param


def rows(n, d, targets, density):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 9, (n, d)) * (rng.random((n, d)) < density).astype(float)
    X[:, 0] = 1e6 + rng.integers(9, size=n)
    return X, rng.normal(size=(n, targets)), rng.integers(0, 4, n).astype(float)


@pytest.mark.parametrize(("n", "d", "targets", "density"), SHAPES)
@pytest.mark.parametrize("cross", [True, False])
def test_summaries(form, n, d, targets, density, cross):
    X, Y, weights = rows(n, d, targets, density)
    labels, counts = np.arange(n) % 3, np.array([2.0, 0, 1, 1])
    cells = checked_block(form(X), Y, weights, None, 0).summarize(labels, 4, cross=cross)
    summary = cells.pooled(np.array(counts), intercept=True, cross=cross)
    weights = weights * counts[labels]
    centred = np.hstack([X, Y]) - np.average(np.hstack([X, Y]), 0, weights)
    products = centred.T * weights @ centred
    assert (summary.weight, summary.rows) == (weights.sum(), np.count_nonzero(weights))
    assert_allclose(summary.mean, np.average(np.hstack([X, Y]), 0, weights), rtol=1e-14, atol=1e-15)
    assert_allclose(summary.squares, products.diagonal(), atol=1e-10)
    assert_allclose(summary.cross[:d], products[: d * cross], atol=1e-10)


@pytest.mark.parametrize("weighting", ["equal", "whole", "common rows are light"])
@pytest.mark.parametrize(("n", "d", "targets", "cells"), [(90, 70, 1, 1), (1300, 203, 1, 3), (2000, 150, 12, 2)])
@pytest.mark.parametrize("dense", ["C", "F", "float32"])
def test_columns_that_mostly_repeat_one_value(dense, n, d, targets, cells, weighting):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 4, (n, d)) * (
        rng.random((n, d)) < rng.choice([0, 0.01, 0.1, 0.3, 1], d, p=[0.1, 0.6] + [0.1] * 3)
    )
    X, Y = X + rng.choice([0.0, -3, 1e6], d), rng.normal(size=(n, targets))
    weights = rng.integers(0, 9, n) if weighting == "whole" else np.ones(n)
    if weighting == "common rows are light":  # Then the commonest value is a million deviations from the mean.
        light = np.arange(n) % 10 > 0
        X[light, 1], weights[light] = 2e6 + 7, 1e-14
        X[~light, 1] = rng.integers(9, size=n // 10)
    block = checked_block(FORMS[dense](X), Y, weights, None, 0)
    found = block.summarize(np.arange(n) % cells, cells, cross=True)
    cross = found.pooled(np.ones(cells), intercept=True, cross=True).cross[:d]
    centred = (np.hstack([X, Y]) - np.hstack([X, Y])[0]).astype(np.longdouble)
    centred -= np.average(centred, 0, weights)
    products = centred.T * weights @ centred
    lengths = np.sqrt(products.diagonal())
    assert (np.abs(cross - products[:d]) <= 1e-12 * np.outer(lengths[:d], lengths)).all()


def test_products(form):
    (X, Y, weights), rng = rows(30, 500, 2, 0.1), np.random.default_rng(1)
    block = checked_block(form(X), Y, weights, None, 0)
    centre = np.stack([np.hstack([X, Y]).mean(axis=0), 1e-3 * rng.normal(size=502)])
    A, Z = np.hsplit(np.hstack([X, Y]) - centre[0] - centre[1], [500])
    some, columns, coefs, residuals = (
        np.array([3, 4, 20]),
        np.array([7, 0, 450]),
        rng.normal(size=(3, 2)),
        rng.normal(size=(9, 30)),
    )
    assert_allclose(block.take(some, columns, centre), A[np.ix_(some, columns)])
    assert_allclose(
        block.cross(weights, centre, columns, 1), A[:, columns[1:]].T * weights @ np.hstack([A[:, columns], Z])
    )
    many = rng.permutation(500)[:150]
    for known in 0, 16, 67, 130:
        products = A[:, many[known:]].T * weights @ np.hstack([A[:, many], Z])
        assert_allclose(block.cross(weights, centre, many, known), products, atol=1e-10)
    assert_allclose(block.project(np.arange(30), many, centre, A[:11, many].T), A[:, many] @ A[:11, many].T, atol=1e-10)
    assert_allclose(block.project(some, columns, centre, coefs), A[np.ix_(some, columns)] @ coefs)
    assert_allclose(block.project(np.arange(30), columns, centre, coefs), A[:, columns] @ coefs)
    assert_allclose(block.correlate(residuals, centre), residuals @ A, atol=1e-9)
    assert_allclose(block.correlate(residuals[:1], None), residuals[:1] @ X, atol=1e-7)
    for vectors in A[:1], A[:3]:
        assert_allclose(block.normal_product(weights, centre, centre, vectors), vectors @ A.T * weights @ A, atol=1e-8)
    scales = rng.random(500)
    assert_allclose(block.row_products(some, centre, scales), A[some] * scales**2 @ A[some].T)


@pytest.mark.parametrize("count", [1, 2, 8, 9, 17, 33, 70])
@pytest.mark.parametrize(("n", "d"), [(1, 1), (5, 3), (33, 16), (70, 2999)])
def test_products_with_any_number_of_residuals(form, n, d, count):
    (X, Y, weights), rng = rows(n, d, 1, 0.7), np.random.default_rng(1)
    block = checked_block(form(X), Y, weights, None, 0)
    residuals = rng.normal(size=(count, n)) * np.geomspace(1e-60, 1e60, count)[:, None]
    for rough, rounding in (False, 1e-13), (True, 1e-5):
        misses = block.correlate(residuals, None, rough=rough) - residuals @ X
        assert (np.abs(misses) <= rounding * (np.abs(residuals) @ X)).all()


@pytest.mark.parametrize("order", "CF")
def test_rough_products_stay_within_what_screening_allows(order):
    """The worst case: columns far from zero, and a residual whose running sum grows large before it cancels."""
    rng, n = np.random.default_rng(0), 200_000
    X, y = np.asarray(95 + rng.normal(size=(n, 40)), order=order), np.sort(rng.normal(size=n))
    rowset = no_folds(read_source(X, y)[0]).whole
    screen = Screen(Problem(rowset, 0, Penalty(1.0, True).terms(rowset), Goal(1.0, 1e-6)))
    residuals = np.outer(rng.uniform(0.5, 1, 8), y - y.mean())
    misses = rowset.source.block.correlate(residuals, None, rough=True) - residuals @ X
    assert 1e-9 < (np.abs(misses) / rowset.norms).max() < screen._uncertainty(rough=True)
