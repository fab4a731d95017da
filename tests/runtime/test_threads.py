import pytest

from shrinkage.runtime import threads


@pytest.mark.parametrize(("limit", "expected"), [("", 8), ("3", 3), ("64", 8)])
def test_the_usable_cores_serve_where_no_blas_is_visible(monkeypatch, limit, expected):
    """As with Apple's Accelerate."""
    blind = threads._BlasLimit()
    blind._libraries = []
    monkeypatch.setattr(threads, "_blas", blind)
    monkeypatch.setattr(threads, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    with threads.one_blas_thread():
        assert threads.thread_count(1e12) == expected
