"""Threads, memory, Numba, vector lanes and LAPACK: the only place that knows their internals."""
