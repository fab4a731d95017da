import numpy as np
import pytest

from shrinkage import sparsify


@pytest.mark.parametrize(
    ("eps", "kept"), [(2, 1), (1, 1), (0.5**0.5, 2), (1 / 3, 9), (0.3, 12), (0.1, 100), (1e-200, 500)]
)
def test_keeps_the_largest_within_the_bound(eps, kept):
    w = np.random.default_rng(0).standard_cauchy(500)
    before, sparse = w.copy(), sparsify(w, eps)
    assert set(np.flatnonzero(sparse)) == set(np.argsort(-np.abs(w))[:kept])
    assert (sparse == w)[sparse != 0].all()
    assert np.linalg.norm(w - sparse) <= eps * np.abs(w).sum()
    assert (w == before).all()


@pytest.mark.parametrize(("w", "eps"), [([1], 0), ([1], np.nan), ([np.nan], 1), ([[1]], 1), (["a"], 1)])
def test_bad_input(w, eps):
    with pytest.raises(ValueError, match="must be"):
        sparsify(w, eps)
